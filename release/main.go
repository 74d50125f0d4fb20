// Command release builds an archive for each platform, and a file of their checksums. Run it at the top of the repository.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"sluice/cli"
)

var (
	version   = flag.String("version", "", "the version (default: what git describe says)")
	out       = flag.String("out", "dist", "the folder for the archives")
	platforms = flag.String("platforms", "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64", "what to build for")

	//go:embed sluice.service
	unit []byte
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	if *version == "" {
		if *version, err = output(nil, "git", "describe", "--tags", "--always", "--dirty"); err != nil {
			return err
		}
	}
	if !regexp.MustCompile(`^[\w.+-]+$`).MatchString(*version) {
		return fmt.Errorf("the version %q cannot be part of a file's name", *version)
	}
	if err := os.MkdirAll(*out, 0o755); err != nil {
		return err
	}
	var sums bytes.Buffer
	for platform := range strings.SplitSeq(*platforms, ",") {
		system, arch, _ := strings.Cut(platform, "/")
		name := fmt.Sprintf("sluice_%s_%s_%s", *version, system, arch)
		files, err := contents(system, arch)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		archive, err := pack(name, files)
		if err == nil {
			err = os.WriteFile(filepath.Join(*out, name+".tar.gz"), archive, 0o644)
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s.tar.gz\n", sha256.Sum256(archive), name)
		fmt.Println(filepath.Join(*out, name+".tar.gz"))
	}
	return os.WriteFile(filepath.Join(*out, "SHA256SUMS"), sums.Bytes(), 0o644)
}

// contents builds the program, and returns the files of its archive by name.
func contents(system, arch string) (map[string][]byte, error) {
	env, program := []string{"CGO_ENABLED=0", "GOOS=" + system, "GOARCH=" + arch}, filepath.Join(*out, "sluice")
	defer os.Remove(program)
	if _, err := output(env, "go", "build", "-trimpath", "-ldflags=-s -w -X sluice/cli.version="+*version, "-o", program, "."); err != nil {
		return nil, err
	}
	sources := map[string]string{"sluice": program}
	for _, path := range matches("LICENSE", "*.md", "docs/*.md") {
		sources[path] = path
	}
	modules, err := output(env, "go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}", ".")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(modules) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		for _, path := range matches(dir+"/LICEN[CS]E*", dir+"/[Ll]icen[cs]e*", dir+"/NOTICE*", dir+"/COPYING*") {
			sources["licenses/"+module+"/"+filepath.Base(path)] = path
		}
	}
	files := map[string][]byte{"completions/sluice.bash": []byte(cli.Completion("bash")),
		"completions/_sluice": []byte(cli.Completion("zsh")), "completions/sluice.fish": []byte(cli.Completion("fish"))}
	if system == "linux" {
		files["sluice.service"] = unit
	}
	for name, path := range sources {
		if files[name], err = os.ReadFile(path); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// matches returns the files, but not the folders, that patterns match.
func matches(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		found, _ := filepath.Glob(pattern)
		paths = append(paths, found...)
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && info.IsDir()
	})
}

// pack dates the files by the last commit, so that the same commit gives the same archive.
func pack(folder string, files map[string][]byte) ([]byte, error) {
	committed, _ := output(nil, "git", "log", "-1", "--format=%ct") // outside a repository, 1970 will do
	seconds, _ := strconv.ParseInt(committed, 10, 64)
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	w := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: folder + "/" + name, Size: int64(len(files[name])), Mode: 0o644, ModTime: time.Unix(seconds, 0)}
		if name == "sluice" {
			header.Mode = 0o755
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(w.Close(), compressed.Close())
	return archive.Bytes(), err
}

func output(env []string, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	text, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return strings.TrimSpace(string(text)), nil
}
