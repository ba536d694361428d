package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	protocolHTTP2 = "h2"
	// handOverTimeout ends a connection that Transport has not taken, since its caller has gone.
	handOverTimeout = time.Second
)

var errHTTP2 = errors.New("the server speaks HTTP/2")

// secureClient reaches a server over TLS. plainClient has the requests until a handshake
// settles on HTTP/2. From then on Transport has them, beginning with that connection.
type secureClient struct {
	site
	config   *tls.Config
	plain    *plainClient
	standard *standardClient

	handOver    sync.Once
	offersHTTP2 atomic.Bool
	first       atomic.Pointer[tls.Conn]
}

func newSecureClient(s site, opts Options) *secureClient {
	c := &secureClient{site: s, config: cmp.Or(opts.TLS.Clone(), new(tls.Config)), plain: newPlainClient(s), standard: newStandardClient(s, opts)}
	c.config.ServerName, c.config.NextProtos = cmp.Or(c.config.ServerName, s.url.Hostname()), []string{protocolHTTP2, "http/1.1"}
	c.plain.open, c.standard.transport.Load().DialTLSContext = c.openForPlain, c.openForTransport
	return c
}

func (c *secureClient) do(ctx context.Context, request *outbound) (*response, error) {
	if !c.offersHTTP2.Load() {
		if response, err := c.plain.do(ctx, request); !errors.Is(err, unsentError{errHTTP2}) {
			return response, err
		}
	}
	return c.standard.do(ctx, request)
}

func (c *secureClient) closeIdle() {
	c.plain.closeIdle()
	c.standard.closeIdle()
}

// carrier is the connection beneath TLS. It can be wrapped once the handshake has told what it will carry.
type carrier struct{ net.Conn }

func (c *secureClient) handshake(ctx context.Context) (*tls.Conn, *carrier, error) {
	socket, err := c.connect(ctx, c.hostPort())
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	under := &carrier{socket}
	secure := tls.Client(under, c.config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, nil, fmt.Errorf("TLS handshake: %w", err)
	}
	if isHTTP2(secure) {
		under.Conn = newGatheringConn(socket)
	}
	return secure, under, nil
}

func isHTTP2(secure *tls.Conn) bool {
	return secure.ConnectionState().NegotiatedProtocol == protocolHTTP2
}

func (c *secureClient) openForPlain(ctx context.Context) (*conn, error) {
	secure, under, err := c.handshake(ctx)
	if err != nil {
		return nil, err
	}
	if !isHTTP2(secure) {
		return newSecureConn(secure, quietCheck(under.Conn)), nil
	}
	c.handOver.Do(func() {
		c.first.Store(secure)
		c.offersHTTP2.Store(true)
		time.AfterFunc(handOverTimeout, func() {
			if unused := c.first.Swap(nil); unused != nil {
				_ = unused.Close()
			}
		})
		secure = nil
	})
	if secure != nil {
		_ = secure.Close()
	}
	return nil, errHTTP2
}

func (c *secureClient) openForTransport(ctx context.Context, _, _ string) (net.Conn, error) {
	if first := c.first.Swap(nil); first != nil {
		return first, nil
	}
	secure, under, err := c.handshake(ctx)
	if err != nil {
		return nil, err
	}
	if !isHTTP2(secure) {
		under.Conn = newAnswerFirstConn(under.Conn)
	}
	return secure, nil
}

// newSecureConn makes a connection that is quiet only if TLS has not read a record ahead either.
// Before its first request the socket may hold a session ticket, which a moment's reading takes away.
func newSecureConn(secure *tls.Conn, socketIsQuiet func() bool) *conn {
	var one [1]byte
	givesNothing := func(wait time.Duration) bool {
		now := time.Now()
		_ = secure.SetReadDeadline(now.Add(wait))
		_ = secure.SetWriteDeadline(now.Add(blockedAfter)) // a read answers a key update
		_, err := secure.Read(one[:])
		return errors.Is(err, os.ErrDeadlineExceeded) && secure.SetDeadline(time.Time{}) == nil
	}
	c := newConn(secure, nil)
	c.isQuiet = func() bool {
		if socketIsQuiet() {
			return givesNothing(0)
		}
		return c.isUnused() && givesNothing(time.Millisecond) && socketIsQuiet()
	}
	return c
}
