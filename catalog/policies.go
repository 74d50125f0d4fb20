package catalog

var policySchema []string
