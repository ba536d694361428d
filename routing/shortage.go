package routing

import (
	"slices"
	"strings"
	"syscall"

	"mcp-gateway/internal/wire"
)

// Winsock has numbers of its own for EMFILE and ENOBUFS.
const wsaEMFILE, wsaENOBUFS syscall.Errno = 10024, 10055

// isShortage reports whether a request could not be sent because this machine ran out of descriptors
// or of kernel memory. It goes by the text, since that is all that a failed DNS lookup keeps of its cause.
func isShortage(err error) bool {
	shortages := []syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM, wsaEMFILE, wsaENOBUFS}
	return wire.AsRefusal(err).Unsent && slices.ContainsFunc(shortages, func(errno syscall.Errno) bool { return strings.HasSuffix(err.Error(), errno.Error()) })
}
