package services

import "syscall"

// A child dies with its parent, and is spared the terminal's Ctrl-C so that
// the parent can stop things in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
