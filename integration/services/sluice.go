package services

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Sluice is a running gateway.
type Sluice struct {
	*Process
	// Addresses holds the address that each placeholder of the configuration was given.
	Addresses map[string]string
	// Dir holds its configuration, catalog and log.
	Dir     string
	program string
}

var placeholder = regexp.MustCompile(`@@\w+`)

// ConfigureSluice writes a configuration into dir and creates its catalog. Each
// @@name in config becomes a free address, and one is added as @@admin.
func (p *Programs) ConfigureSluice(dir, config string) (*Sluice, error) {
	s := &Sluice{Addresses: map[string]string{}, Dir: dir, program: p.Sluice}
	config = placeholder.ReplaceAllStringFunc("admin: @@admin\n"+config, func(name string) string {
		s.Addresses[name[2:]] = FreeAddress()
		return `"` + s.Addresses[name[2:]] + `"`
	})
	if err := WriteFiles(dir, map[string]string{"sluice.yaml": config}); err != nil {
		return nil, err
	}
	return s, run(s.Command("init"))
}

// Command returns one of Sluice's commands, for this configuration.
func (s *Sluice) Command(name string, args ...string) *exec.Cmd {
	return exec.Command(s.program, append([]string{name, "--config", filepath.Join(s.Dir, "sluice.yaml")}, args...)...)
}

// Start starts the gateway, or starts it again.
func (s *Sluice) Start() (err error) {
	s.Process, err = Start(s.Command("serve"), s.Dir, answers("http://"+s.Addresses["admin"]+"/healthz"))
	return err
}

// Reload applies pairs of old and new text to the configuration, sends SIGHUP, and returns what the gateway logs of it.
func (s *Sluice) Reload(replacements ...string) (string, error) {
	path := filepath.Join(s.Dir, "sluice.yaml")
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for pair := range slices.Chunk(replacements, 2) {
		if !bytes.Contains(text, []byte(pair[0])) {
			return "", fmt.Errorf("the configuration has no %q", pair[0])
		}
		text = bytes.Replace(text, []byte(pair[0]), []byte(pair[1]), 1)
	}
	if err := os.WriteFile(path, text, 0o600); err != nil {
		return "", err
	}
	before := len(s.Log())
	s.Signal(syscall.SIGHUP)
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if line := reloadLine.FindString(s.Log()[before:]); line != "" {
			return line, nil
		}
	}
	return "", errors.New("the gateway did not reload")
}

var reloadLine = regexp.MustCompile(`msg="[^"]*configuration.*reloaded.*\n`)

// Admin returns a page of the admin address, and an error unless its status is 2xx.
func (s *Sluice) Admin(path string) (string, error) {
	return Fetch(http.MethodGet, "http://"+s.Addresses["admin"]+path, nil, nil)
}

// Metric returns the value of a series, written as /metrics prints it.
func (s *Sluice) Metric(series string) (float64, error) {
	page, err := s.Admin("/metrics")
	if err != nil {
		return 0, err
	}
	_, rest, found := strings.Cut(page, "\n"+series+" ")
	if !found {
		return 0, fmt.Errorf("there is no metric %s", series)
	}
	value, _, _ := strings.Cut(rest, "\n")
	return strconv.ParseFloat(value, 64)
}

// Drain stops the gateway in good order, and returns its exit code.
func (s *Sluice) Drain() int {
	s.Signal(syscall.SIGTERM)
	return s.Wait()
}
