package catalog

var externalSchema []string
