//go:build unix

package remote

import (
	"errors"
	"net"
	"syscall"
)

// canPeek says whether an idle connection can be checked without a goroutine
// that reads it, which plainClient depends on.
const canPeek = true

// quietCheck returns a function that reports, without waiting, whether the
// socket is open and has nothing to read.
func quietCheck(socket net.Conn) func() bool {
	system, ok := socket.(syscall.Conn)
	if !ok {
		return func() bool { return false }
	}
	raw, err := system.SyscallConn()
	var quiet bool
	var one [1]byte
	peek := func(fd uintptr) {
		_, _, err := syscall.Recvfrom(int(fd), one[:], syscall.MSG_PEEK) // Go's sockets do not block
		quiet = errors.Is(err, syscall.EAGAIN)
	}
	return func() bool { return err == nil && raw.Control(peek) == nil && quiet }
}
