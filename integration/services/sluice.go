package services

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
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

// Drain stops the gateway in good order, and returns its exit code.
func (s *Sluice) Drain() int {
	s.Signal(syscall.SIGTERM)
	return s.Wait()
}
