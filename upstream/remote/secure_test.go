//go:build unix

package remote

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

// tlsServer answers each call, and counts its connections.
type tlsServer struct {
	Options
	opened, closed atomic.Int64
}

func newTLSServer(t *testing.T, http2 bool) *tlsServer {
	t.Helper()
	s, server := new(tlsServer), httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoAtLeast(2, 0) != http2 {
			t.Errorf("a call came over %s", r.Proto)
		}
		w.Header().Set("Content-Type", wire.MediaJSON)
		fmt.Fprint(w, result)
	}))
	server.EnableHTTP2, server.Config.ConnState = http2, func(_ net.Conn, state http.ConnState) {
		if count := map[http.ConnState]*atomic.Int64{http.StateNew: &s.opened, http.StateClosed: &s.closed}[state]; count != nil {
			count.Add(1)
		}
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	s.Options = Options{Address: server.URL, TLS: trusting(server)}
	return s
}

func TestOneHandshakeServesCallsInTurn(t *testing.T) {
	t.Parallel()
	for _, http2 := range []bool{false, true} {
		server := newTLSServer(t, http2)
		target := newTarget(t, server.Options)
		for range 5 {
			wantResult(t, target, newCall())
		}
		if got := server.opened.Load(); got != 1 {
			t.Errorf("with HTTP/2 %t: %d connections", http2, got)
		}
	}
}

func TestFirstCallsAtOnceLeaveNoConnectionBehind(t *testing.T) {
	t.Parallel()
	for _, http2 := range []bool{false, true} {
		server := newTLSServer(t, http2)
		target := newTarget(t, server.Options)
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() { wantResult(t, target, newCall()) })
		}
		callers.Wait()
		harness.Eventually(t, "every connection to close", func() bool {
			target.Close()
			return server.closed.Load() == server.opened.Load()
		})
	}
}

func TestCallToAServerThatIsNotTrustedNeverLeaves(t *testing.T) {
	t.Parallel()
	for _, http2 := range []bool{false, true} {
		server := newTLSServer(t, http2)
		otherName := server.TLS.Clone()
		otherName.ServerName = "other.test"
		for want, config := range map[string]*tls.Config{"unknown authority": nil, "not other.test": otherName} {
			_, err := newTarget(t, Options{Address: server.Address, TLS: config}).Send(t.Context(), newCall())
			if refusal := wire.AsRefusal(err); !refusal.Unsent || !strings.Contains(fmt.Sprint(refusal.Unwrap()), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

// heldConn keeps back what is written, for the test to send in one piece.
type heldConn struct {
	net.Conn
	held *bufio.Writer
}

func (c *heldConn) Write(p []byte) (int, error) {
	if c.held == nil {
		return c.Conn.Write(p)
	}
	return c.held.Write(p)
}

// A second record that arrives with the reply is in TLS's buffer, where neither the socket nor the reader shows it.
func TestNoCallerGetsARecordThatTLSReadAhead(t *testing.T) {
	t.Parallel()
	certificate := harness.NewCertificate(t, "server")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			defer socket.Close()
			under := &heldConn{Conn: socket}
			secure := tls.Server(under, &tls.Config{Certificates: []tls.Certificate{certificate.Pair}})
			if request, err := http.ReadRequest(bufio.NewReader(secure)); err == nil {
				_, _ = io.Copy(io.Discard, request.Body)
				under.held = bufio.NewWriter(socket)
				fmt.Fprint(secure, rawReply(200, wire.MediaJSON, result))
				fmt.Fprint(secure, rawReply(200, wire.MediaJSON, `{"jsonrpc":"2.0","id":1,"result":"stray"}`))
				_ = under.held.Flush()
			}
		}
	}()
	target := newTarget(t, Options{Address: "https://" + listener.Addr().String(), TLS: &tls.Config{RootCAs: certificate.Pool}})
	for range 3 {
		wantResult(t, target, newCall())
	}
}

// turnstile lets a connection through for each value that it gets.
type turnstile struct {
	net.Listener
	turns chan struct{}
}

func (l turnstile) Accept() (net.Conn, error) {
	<-l.turns
	return l.Listener.Accept()
}

func TestCallTakesAFreedConnectionAndLeavesItsOwnForLater(t *testing.T) {
	t.Parallel()
	arrived, answer, turns := make(chan string, 4), make(chan struct{}), make(chan struct{}, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arrived <- r.RemoteAddr
		<-answer
		w.Header().Set("Content-Type", wire.MediaJSON)
		fmt.Fprint(w, result)
	}))
	server.Listener = turnstile{server.Listener, turns}
	server.StartTLS()
	defer server.Close()
	defer close(turns)
	target := newTarget(t, Options{Address: server.URL, TLS: trusting(server)})
	client, dials := target.client.(*secureClient).plain, atomic.Int64{}
	open := client.open
	client.open = func(ctx context.Context) (*conn, error) {
		dials.Add(1)
		return open(ctx)
	}
	var calls sync.WaitGroup
	call := func() { wantResult(t, target, newCall()) }

	turns <- struct{}{}
	calls.Go(call)
	first := <-arrived
	calls.Go(call)
	harness.Eventually(t, "the second dial", func() bool { return dials.Load() == 2 })
	close(answer)
	if calls.Wait(); len(arrived) != 1 || <-arrived != first {
		t.Fatal("the second call did not take the first's connection")
	}

	turns <- struct{}{}
	harness.Eventually(t, "the spare connection", func() bool {
		client.idle.mu.Lock()
		defer client.idle.mu.Unlock()
		return len(client.idle.conns) == 2
	})
	if call(); <-arrived == first {
		t.Error("the spare connection was not used")
	}
}

func TestSessionTicketDoesNotSpoilAnUnusedConnection(t *testing.T) {
	t.Parallel()
	// A server that asks for a certificate sends its ticket after the client's handshake has ended.
	certificate := harness.NewCertificate(t, "server")
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certificate.Pair}, ClientAuth: tls.RequestClientCert})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if far, err := listener.Accept(); err == nil {
			_, _ = io.Copy(io.Discard, far)
		}
	}()
	secure, err := tls.Dial("tcp", listener.Addr().String(), &tls.Config{RootCAs: certificate.Pool, ClientSessionCache: tls.NewLRUClientSessionCache(1)})
	if err != nil {
		t.Fatal(err)
	}
	defer secure.Close()
	socketIsQuiet := quietCheck(secure.NetConn())
	harness.Eventually(t, "the ticket", func() bool { return !socketIsQuiet() })
	used := newSecureConn(secure, socketIsQuiet)
	if used.setBuffer(replyBufferBytes); used.isQuiet() {
		t.Error("after a reply, what arrives could be part of a stray one")
	}
	harness.Eventually(t, "the unused connection to count as quiet", newSecureConn(secure, socketIsQuiet).isQuiet)
}

func TestOnlyNamesThatNeedNoRewritingGoWithoutTransport(t *testing.T) {
	for address, want := range map[string]bool{
		"https://mcp.example:8443": true, "http://[::1]:80": true, "https://bücher.example": false, "http://[fe80::1%25eth0]": false,
	} {
		u, _ := url.Parse(address)
		if got := (site{url: u, host: u.Host}).isPlainlyNamed(); got != want {
			t.Errorf("%s: got %t", address, got)
		}
	}
}
