package admin

import (
	"net"
	"net/http"
	"net/netip"
	"os"

	"github.com/prometheus/procfs"
)

// isOwnUser reports whether the other end of a loopback connection belongs to the gateway's user, or to root.
func isOwnUser(r *http.Request, local net.Addr) bool {
	peer, peerErr := netip.ParseAddrPort(r.RemoteAddr)
	own, ownErr := netip.ParseAddrPort(local.String())
	proc, err := procfs.NewDefaultFS()
	if peerErr != nil || ownErr != nil || err != nil {
		return false
	}
	is := func(want netip.AddrPort, ip net.IP, port uint64) bool {
		return port == uint64(want.Port()) && ip.Equal(want.Addr().AsSlice())
	}
	for _, table := range [...]func() (procfs.NetTCP, error){proc.NetTCP, proc.NetTCP6} {
		sockets, _ := table()
		for _, s := range sockets {
			// A socket that has been closed has no inode, and is listed as root's.
			if s.Inode != 0 && is(peer, s.LocalAddr, s.LocalPort) && is(own, s.RemAddr, s.RemPort) {
				return s.UID == 0 || s.UID == uint64(os.Geteuid())
			}
		}
	}
	return false
}
