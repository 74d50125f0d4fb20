package services

import (
	"os"
	"path/filepath"
	"strings"
)

const duckDBPackage = "duckdb-cli=1.5.1"

// InstallDuckDB returns the path of DuckDB's shell, which it fetches into the cache unless SLUICE_DUCKDB names one.
func InstallDuckDB(progress func(step string)) (string, error) {
	if path := os.Getenv("SLUICE_DUCKDB"); path != "" {
		return path, nil
	}
	cache, unlock, err := lockCache()
	if err != nil {
		return "", err
	}
	defer unlock()
	duckDB := bundle{filepath.Join(cache, strings.ReplaceAll(duckDBPackage, "=", "-")), "DuckDB from conda-forge", fetchConda(duckDBPackage)}
	return filepath.Join(duckDB.dir, "bin", "duckdb"), duckDB.ensure(progress)
}
