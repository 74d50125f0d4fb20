package services

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const duckDBPackage = "duckdb-cli=1.5.1"

// InstallDuckDB returns the path of DuckDB's shell, which it fetches into the cache unless SLUICE_DUCKDB names one.
func InstallDuckDB(progress func(step string)) (string, error) {
	if path := os.Getenv("SLUICE_DUCKDB"); path != "" {
		return path, nil
	}
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	lock, err := os.Create(filepath.Join(cache, "lock"))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	duckDB := bundle{filepath.Join(cache, strings.ReplaceAll(duckDBPackage, "=", "-")), "DuckDB from conda-forge", func(dir string) error {
		for _, client := range []string{"micromamba", "mamba", "conda"} {
			if _, err := exec.LookPath(client); err == nil {
				return run(exec.Command(client, "create", "--yes", "--prefix", dir, "--override-channels", "--channel", "conda-forge", duckDBPackage))
			}
		}
		return errors.New("no conda client is on the PATH: install micromamba, mamba or conda")
	}}
	return filepath.Join(duckDB.dir, "bin", "duckdb"), duckDB.ensure(progress)
}
