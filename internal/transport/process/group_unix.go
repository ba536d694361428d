//go:build unix

package process

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// group is a process group.
type group struct{ id int }

// startGroup starts a session as well, so that the command cannot be stopped
// for touching the gateway's terminal.
func startGroup(cmd *exec.Cmd) (group, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return group{}, err
	}
	return group{cmd.Process.Pid}, nil
}

func (g group) terminate() { _ = unix.Kill(-g.id, unix.SIGTERM) }

func (g group) kill() { _ = unix.Kill(-g.id, unix.SIGKILL) }

func (g group) isEmpty() bool { return unix.Kill(-g.id, 0) != nil }

func (group) release() {}

// inputWatch looks into the reading end of a process's stdin.
type inputWatch struct{}

func (inputWatch) isReadable(f *os.File) (readable bool) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			watched := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
			_, _ = unix.Poll(watched, 0)
			readable = watched[0].Revents&unix.POLLIN != 0
		})
	}
	return readable
}
