package config

import _ "embed"

// Starter is the file that `sluice init` writes.
//
//go:embed starter.yaml
var Starter []byte
