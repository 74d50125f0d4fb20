// Package services installs and starts the real servers that the tests, the
// demo and the benchmark run against. All of them listen on loopback only.
package services

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

const chdbVersion = "26.7.3-stable.1"

var condaPackages = []string{"mysql-server=8.4.2", "mysql-client=8.4.2", "vault=2.0.1", "seaweedfs=4.18"}

// Programs holds the paths of what Install found, fetched or built.
type Programs struct {
	Sluice, ChServer, LibChDB  string
	MySQLd, MySQL, Vault, Weed string
}

// Install fetches the pinned servers into the cache, unless the environment
// names a copy, and builds Sluice into dir. It reports slow steps to progress.
func Install(dir string, progress func(step string)) (*Programs, error) {
	cache, unlock, err := lockCache()
	if err != nil {
		return nil, err
	}
	defer unlock()

	p := &Programs{Sluice: filepath.Join(dir, "sluice"), ChServer: filepath.Join(dir, "chserver")}
	conda := bundle{filepath.Join(cache, strings.ReplaceAll(strings.Join(condaPackages, "_"), "=", "-")),
		"MySQL, Vault and SeaweedFS from conda-forge", fetchConda(condaPackages...)}
	chdb := bundle{filepath.Join(cache, "chdb-"+chdbVersion), "ClickHouse from npm", fetchChDB}
	for _, want := range []struct {
		path     *string
		variable string
		bundle   bundle
		file     string
	}{
		{&p.LibChDB, "SLUICE_LIBCHDB", chdb, "package/libchdb.so"},
		{&p.MySQLd, "SLUICE_MYSQLD", conda, "bin/mysqld"},
		{&p.MySQL, "SLUICE_MYSQL", conda, "bin/mysql"},
		{&p.Vault, "SLUICE_VAULT", conda, "bin/vault"},
		{&p.Weed, "SLUICE_WEED", conda, "bin/weed"},
	} {
		if *want.path = os.Getenv(want.variable); *want.path != "" {
			continue
		}
		if err := want.bundle.ensure(progress); err != nil {
			return nil, fmt.Errorf("%w (or set %s to your own %s)", err, want.variable, filepath.Base(want.file))
		}
		*want.path = filepath.Join(want.bundle.dir, want.file)
	}

	progress("Building Sluice")
	if err := run(exec.Command("go", "build", "-o", dir, "sluice")); err != nil {
		return nil, err
	}
	build := exec.Command("go", "build", "-race=false", "-o", dir, "sluice/integration/chserver")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	return p, run(build)
}

// lockCache keeps other processes out of the cache until unlock.
func lockCache() (cache string, unlock func(), err error) {
	if cache, err = cacheDir(); err != nil {
		return "", nil, err
	}
	lock, err := os.Create(filepath.Join(cache, "lock"))
	if err != nil {
		return "", nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", nil, errors.Join(err, lock.Close())
	}
	return cache, func() { _ = lock.Close() }, nil
}

func cacheDir() (string, error) {
	dir := os.Getenv("SLUICE_CACHE")
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w; set SLUICE_CACHE to a folder for the servers", err)
		}
		dir = filepath.Join(base, "sluice")
	}
	return dir, os.MkdirAll(dir, 0o755)
}

// A bundle is a folder in the cache that one download fills.
type bundle struct {
	dir   string
	label string
	fetch func(dir string) error
}

func (b bundle) ensure(progress func(string)) error {
	// Conda writes its prefix into what it installs, so the folder cannot be
	// filled elsewhere and renamed. A marker tells a whole one from a partial one.
	marker := filepath.Join(b.dir, ".complete")
	if _, err := os.Stat(marker); err == nil {
		return nil
	}
	progress("Installing " + b.label + " into " + b.dir)
	if err := os.RemoveAll(b.dir); err != nil {
		return err
	}
	if err := b.fetch(b.dir); err != nil {
		return fmt.Errorf("installing %s: %w", b.label, err)
	}
	return os.WriteFile(marker, nil, 0o644)
}

func fetchConda(packages ...string) func(dir string) error {
	return func(dir string) error {
		for _, client := range []string{"micromamba", "mamba", "conda"} {
			if _, err := exec.LookPath(client); err == nil {
				args := []string{"create", "--yes", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
				return run(exec.Command(client, append(args, packages...)...))
			}
		}
		return errors.New("no conda client is on the PATH: install micromamba, mamba or conda")
	}
}

func fetchChDB(dir string) error {
	if _, err := exec.LookPath("npm"); err != nil {
		return errors.New("npm is not on the PATH: install Node.js, which brings it")
	}
	platform := runtime.GOOS + "-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	if runtime.GOOS == "linux" {
		platform += "-gnu"
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := run(exec.Command("npm", "pack", "--pack-destination", dir, "@chdb/lib-"+platform+"@"+chdbVersion)); err != nil {
		return err
	}
	archive := filepath.Join(dir, "chdb-lib-"+platform+"-"+chdbVersion+".tgz")
	if err := run(exec.Command("tar", "-xzf", archive, "-C", dir, "package/libchdb.so")); err != nil {
		return err
	}
	return os.Remove(archive)
}

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
