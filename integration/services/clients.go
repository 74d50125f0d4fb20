package services

import (
	"os/exec"
	"path/filepath"
	"strings"
)

var (
	pythonClients = []string{"python=3.13", "mysql-connector-python=9.6.0", "sqlalchemy=2.1.4", "pyodbc=5.3.0", "clickhouse-connect=0.15.1"}
	nodeClients   = []string{"mysql2@3.27.0", "@clickhouse/client@1.25.0"}
)

// Clients are the drivers that Debian does not have.
type Clients struct {
	// Python is an interpreter that has those in Python, and NodeModules a folder for NODE_PATH.
	Python, NodeModules string
}

// InstallClients fetches the pinned drivers into the cache. It reports slow steps to progress.
func InstallClients(progress func(step string)) (*Clients, error) {
	cache, unlock, err := lockCache()
	if err != nil {
		return nil, err
	}
	defer unlock()
	folder := func(packages []string) string {
		return filepath.Join(cache, strings.NewReplacer("=", "-", "@", "-", "/", "-").Replace(strings.Join(packages, "_")))
	}
	python := bundle{folder(pythonClients), "drivers for Python from conda-forge", fetchConda(pythonClients...)}
	node := bundle{folder(nodeClients), "drivers for JavaScript from npm", func(dir string) error {
		return run(exec.Command("npm", append([]string{"install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund"}, nodeClients...)...))
	}}
	if err := python.ensure(progress); err != nil {
		return nil, err
	}
	return &Clients{filepath.Join(python.dir, "bin", "python"), filepath.Join(node.dir, "node_modules")}, node.ensure(progress)
}
