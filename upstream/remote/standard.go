package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// maxAttempts bounds the tries of a request that the server turns away unprocessed.
const maxAttempts = 3

// windowBytes is how much of a reply an HTTP/2 server may send before it is read. It waits
// in the gateway's memory, where Transport's default would be 4 MiB for each slow client.
const windowBytes = 256 << 10

// standardClient uses net/http's Transport: for HTTP/2 and proxies, and on Windows.
type standardClient struct {
	site
	transport   atomic.Pointer[http.Transport]
	speaksHTTP2 atomic.Bool
}

func newStandardClient(s site, opts Options) *standardClient {
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, hostPort string) (net.Conn, error) {
			socket, err := s.connect(ctx, hostPort)
			if err != nil {
				return nil, err
			}
			return newAnswerFirstConn(socket), nil
		},
		TLSClientConfig:        opts.TLS.Clone(),
		TLSHandshakeTimeout:    dialTimeout,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    maxIdleConns,
		MaxResponseHeaderBytes: maxHeaderBytes,
		Protocols:              new(http.Protocols),
		HTTP2:                  &http.HTTP2Config{MaxReceiveBufferPerStream: windowBytes},
	}
	if s.dial == nil {
		transport.Proxy = http.ProxyFromEnvironment
	}
	if opts.H2C {
		transport.Protocols.SetUnencryptedHTTP2(true)
		transport.MaxConnsPerHost = 1
		transport.HTTP2.StrictMaxConcurrentRequests = true
	} else {
		transport.Protocols.SetHTTP1(true)
		transport.Protocols.SetHTTP2(true)
		transport.IdleConnTimeout = s.idleTimeout
		// Without pings, one dead connection would hold up every call that shares it.
		transport.HTTP2.SendPingTimeout = 30 * time.Second
	}
	c := &standardClient{site: s}
	c.transport.Store(transport)
	return c
}

func (c *standardClient) do(ctx context.Context, out outbound) (*http.Response, error) {
	header := out.header()
	for attempt := 1; ; attempt++ {
		response, err := c.roundTrip(ctx, out, header)
		if err == nil || !isUnprocessed(err) {
			return response, err
		}
		if attempt == maxAttempts {
			return nil, unsentError{err}
		}
	}
}

// header gathers the lines for Transport. The first values of all names share one array.
func (o outbound) header() http.Header {
	const ownLines = 8
	header, values := make(http.Header, len(o.Header)+ownLines), make([]string, 0, len(o.Header)+ownLines)
	o.eachHeader(func(name, value string) {
		// Transport would replay a request that has one of these, which it knows
		// only by their canonical names.
		if name == "Idempotency-Key" || name == "X-Idempotency-Key" {
			name = strings.ToLower(name)
		}
		if earlier := header[name]; earlier != nil {
			header[name] = append(earlier, value)
			return
		}
		values = append(values, value)
		header[name] = slices.Clip(values[len(values)-1:])
	})
	return header
}

// isUnprocessed reports whether an HTTP/2 server has said that it did not process
// the request (RFC 9113, 8.7). net/http gives these errors only as text.
func isUnprocessed(err error) bool {
	text := err.Error()
	return strings.HasPrefix(text, "http2: Transport: cannot retry err") &&
		(strings.Contains(text, "REFUSED_STREAM") || strings.Contains(text, "graceful shutdown GOAWAY"))
}

func (c *standardClient) roundTrip(ctx context.Context, out outbound, header http.Header) (*http.Response, error) {
	var sent atomic.Bool
	ctx, cancel := context.WithCancel(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteHeaderField: func(name string, _ []string) {
			if sent.Store(true); name == ":method" {
				c.speaksHTTP2.Store(true)
			}
		},
	}))
	request, err := http.NewRequestWithContext(ctx, out.Verb, "", bytes.NewReader(out.body()))
	if err != nil {
		cancel()
		return nil, unsentError{err}
	}
	c.guardReplay(request)
	request.URL, request.Header, request.Host = out.to.url, header, c.host

	transport := c.transport.Load()
	response, err := transport.RoundTrip(request)
	if err != nil {
		cancel()
		if !sent.Load() {
			err = unsentError{err}
		}
		return nil, err
	}
	c.honourKeepAlive(transport, response.Header)
	response.Body = cancellingBody{response.Body, cancel}
	return response, nil
}

// guardReplay leaves GetBody to HTTP/1.1, where Transport uses it only if no byte
// has left. On HTTP/2 it would also replay a call that the server reset after running it.
func (c *standardClient) guardReplay(request *http.Request) {
	getBody := request.GetBody
	request.GetBody = func() (io.ReadCloser, error) {
		if c.speaksHTTP2.Load() {
			return nil, errors.New("the server dropped the stream")
		}
		return getBody()
	}
	if c.speaksHTTP2.Load() {
		request.GetBody = nil // so that the error tells the cause
	}
}

// honourKeepAlive replaces the transport, whose timeout cannot change in use.
func (c *standardClient) honourKeepAlive(transport *http.Transport, header http.Header) {
	if idle := idleLimit(header, transport.IdleConnTimeout); idle < transport.IdleConnTimeout {
		shorter := transport.Clone()
		shorter.IdleConnTimeout = idle
		if c.transport.CompareAndSwap(transport, shorter) {
			transport.CloseIdleConnections()
		}
	}
}

func (c *standardClient) closeIdle() { c.transport.Load().CloseIdleConnections() }

// cancellingBody makes Close interrupt a read, and never wait for the rest.
type cancellingBody struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b cancellingBody) Close() error {
	b.cancel()
	return b.ReadCloser.Close()
}
