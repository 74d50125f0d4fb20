package services

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const startTimeout = 90 * time.Second

// A Process is a server that this package started.
type Process struct {
	// LogFile receives its standard output and error.
	LogFile string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Start runs cmd in dir and returns once ready succeeds.
func Start(cmd *exec.Cmd, dir string, ready func() error) (*Process, error) {
	name := filepath.Base(cmd.Path)
	p := &Process{LogFile: filepath.Join(dir, name+".log"), cmd: cmd, exited: make(chan struct{})}
	log, err := os.OpenFile(p.LogFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	// With no keys, ClickHouse and the AWS SDK would ask the cloud metadata address for some.
	cmd.Env = append(append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true"), cmd.Env...)
	cmd.SysProcAttr = childAttributes()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // the status is in cmd.ProcessState
		close(p.exited)
	}()

	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); {
		if err = ready(); err == nil {
			return p, nil
		}
		select {
		case <-p.exited:
			return nil, fmt.Errorf("%s ended with %s:\n%s", name, cmd.ProcessState, p.logTail())
		case <-time.After(25 * time.Millisecond):
		}
	}
	p.Stop()
	return nil, fmt.Errorf("%s did not start: %w\n%s", name, err, p.logTail())
}

// StartAgain starts a process that has ended, with some more arguments.
func (p *Process) StartAgain(ready func() error, more ...string) error {
	cmd := exec.Command(p.cmd.Path, append(p.cmd.Args[1:], more...)...)
	cmd.Env = p.cmd.Env
	next, err := Start(cmd, p.cmd.Dir, ready)
	if err == nil {
		*p = *next
	}
	return err
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stop kills the process and waits for it.
func (p *Process) Stop() { p.Signal(syscall.SIGKILL); p.Wait() }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Wait returns the exit code once the process has ended.
func (p *Process) Wait() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Log returns all that the process has printed.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.LogFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (p *Process) logTail() string {
	text := p.Log()
	return text[max(0, len(text)-4000):]
}

// Usage returns the process's CPU time so far, and the most memory that it has held. It needs Linux.
func (p *Process) Usage() (cpu time.Duration, peak int, err error) { return UsageOf(p.PID()) }

// UsageOf is Usage for any process.
func UsageOf(pid int) (cpu time.Duration, peak int, err error) {
	dir := fmt.Sprint("/proc/", pid)
	status, err := os.ReadFile(dir + "/status")
	if err != nil {
		return 0, 0, err
	}
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(line, &peak); err != nil {
		return 0, 0, err
	}
	threads, err := filepath.Glob(dir + "/task/*/schedstat")
	for _, thread := range threads {
		var ran time.Duration
		text, _ := os.ReadFile(thread) // a thread may end meanwhile
		_, _ = fmt.Sscan(string(text), &ran)
		cpu += ran
	}
	return cpu, peak << 10, err
}

var takenPorts sync.Map

// FreeAddress returns an unused loopback address. Its port, and that port plus
// 10000, which SeaweedFS also takes, lie below those of outgoing connections.
func FreeAddress() string {
	for {
		port := 12000 + rand.IntN(10000)
		if _, taken := takenPorts.LoadOrStore(port, true); !taken && isFree(port) && isFree(port+10000) {
			return loopback(port)
		}
	}
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func isFree(port int) bool {
	l, err := net.Listen("tcp", loopback(port))
	return err == nil && l.Close() == nil
}

// Port returns the port of an address that FreeAddress gave.
func Port(address string) string { return address[len("127.0.0.1:"):] }

// Accepts returns a readiness test that passes once address takes connections.
func Accepts(address string) func() error {
	return func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// Fetch returns the body of a request's reply, and an error unless its status is 2xx.
func Fetch(method, url string, body io.Reader, header http.Header) (string, error) {
	request, err := http.NewRequest(method, url, body)
	if err != nil {
		return "", err
	}
	request.Header, request.Close = header, true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s: %s", response.Status, text)
	}
	return string(text), err
}

func answers(url string) func() error {
	return func() error {
		_, err := Fetch(http.MethodGet, url, nil, nil)
		return err
	}
}
