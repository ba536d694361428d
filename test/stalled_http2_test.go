package test

import (
	"context"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

// deafConn stops reading once deaf is set, as the socket of a frozen process does.
type deafConn struct {
	net.Conn
	deaf *atomic.Bool
	end  <-chan struct{}
}

func (c deafConn) Read(p []byte) (int, error) {
	if c.deaf.Load() {
		<-c.end
	}
	return c.Conn.Read(p)
}

func TestEveryCallOfAStalledHTTP2ClientEnds(t *testing.T) {
	t.Parallel()
	const calls = 4
	for name, c := range map[string]struct {
		window      int
		stopsSocket bool
	}{"its streams": {64 << 10, false}, "its socket": {1 << 30, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			flood, comment := make(chan struct{}), ": "+strings.Repeat("x", 60_000)+"\n\n"
			g, _ := doorOpen(t, doorScript{wire.MethodCallTool: func(c *harness.Call) {
				c.Emit(doorProgress)
				select {
				case <-flood:
				case <-c.Gone():
				}
				for sent := 0; sent < 128<<20 && c.HTTP.Context().Err() == nil; sent += len(comment) {
					c.Stream(comment)
				}
			}}, "streams: {write_timeout: 300ms}")
			var deaf atomic.Bool
			transport := &http.Transport{
				Protocols: new(http.Protocols),
				HTTP2:     &http.HTTP2Config{MaxReceiveBufferPerStream: c.window, MaxReceiveBufferPerConnection: c.window},
				DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
					conn, err := new(net.Dialer).DialContext(ctx, network, address)
					return deafConn{conn, &deaf, t.Context().Done()}, err
				},
			}
			transport.Protocols.SetUnencryptedHTTP2(true)
			for range calls {
				// Unlike Send, Do has no deadline that would end the call from this side.
				response, err := doorEcho().Via(&http.Client{Transport: transport}).Do(t.Context(), g.MCP)
				if err != nil {
					t.Fatal(err)
				}
				defer response.Body.Close()
			}
			deaf.Store(c.stopsSocket)
			close(flood)
			g.WaitMetric(calls, "mcp_gateway_requests_total", "outcome", "cancelled")
		})
	}
}
