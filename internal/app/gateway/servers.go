package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"mcp-gateway/internal/app/admin"
	"mcp-gateway/internal/app/config"
	"mcp-gateway/internal/base/localnet"
	"mcp-gateway/origin"
)

const (
	// idleTimeout outlasts a load balancer's own, so that it is the one to close.
	idleTimeout       = 11 * time.Minute
	readHeaderTimeout = 10 * time.Second
	firstRequestGrace = 400 * time.Millisecond
)

// servers are the listeners, which last as long as the process.
type servers struct {
	front []*server
	admin *server
	// url is that of the first TCP listener, or "".
	url string
	// abort ends every request with a cause.
	abort  context.CancelCauseFunc
	failed chan error
}

type server struct {
	http.Server

	listener net.Listener
	// address has the port that was really bound.
	address string
	// unused are the connections on which no request has begun.
	unused sync.Map
}

func (g *Gateway) listen(ctx context.Context) error {
	c, all := g.first, &g.servers
	var requests context.Context
	requests, all.abort = context.WithCancelCause(context.WithoutCancel(ctx))
	all.failed = make(chan error, 1)
	for _, address := range c.Listen {
		s, err := g.newServer(ctx, address, g.proxy.Handler(address.Listener()))
		if err != nil {
			return fmt.Errorf("%w (listen, --listen)", err)
		}
		all.front = append(all.front, s)
		s.BaseContext = func(net.Listener) context.Context { return requests }
		if address.Listener() == origin.Local {
			continue
		}
		scheme := "http://"
		if c.TLS != nil {
			scheme, s.TLSConfig = "https://", &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: g.certificate}
		}
		if all.url == "" {
			all.url = scheme + reachable(s.listener.Addr())
		}
	}
	if c.Admin.Listen == "" {
		return nil
	}
	var err error
	all.admin, err = g.newServer(ctx, c.Admin.Listen, admin.New(admin.Options{
		Telemetry: g.telemetry, Status: g.status, Ready: g.ready.Load,
		Hosts: func() []string { return g.current.Load().config.Admin.Hosts },
	}))
	if err != nil {
		return fmt.Errorf("%w (admin.listen, --admin-listen)", err)
	}
	return nil
}

func (g *Gateway) newServer(ctx context.Context, address config.Address, handler http.Handler) (s *server, err error) {
	limits := g.first.Limits
	s = &server{address: string(address), Server: http.Server{
		Handler: handler, Protocols: new(http.Protocols), MaxHeaderBytes: int(limits.HeaderBytes),
		ReadHeaderTimeout: min(readHeaderTimeout, limits.ReadTimeout), ReadTimeout: limits.ReadTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(g.log.Handler(), slog.LevelWarn),
		// OPTIONS * must meet the Host check like anything else.
		DisableGeneralOptionsHandler: true,
	}}
	s.ConnState = s.track
	s.RegisterOnShutdown(s.closeUnused)
	s.Protocols.SetHTTP1(true)
	s.Protocols.SetHTTP2(true)
	s.Protocols.SetUnencryptedHTTP2(true)
	if address.Listener() == origin.Local {
		s.listener, err = localnet.Listen(ctx, s.address)
		return s, err
	}
	if s.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", s.address); err == nil {
		s.address = s.listener.Addr().String()
	}
	return s, err
}

// reachable names a wildcard listener as a client on this machine would.
func reachable(address net.Addr) string {
	if tcp, ok := address.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		return fmt.Sprintf("localhost:%d", tcp.Port)
	}
	return address.String()
}

// certificate falls back on the first one, since dropping tls needs a restart.
func (g *Gateway) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if current := g.current.Load().config.TLS; current != nil {
		return &current.Certificate, nil
	}
	return &g.first.TLS.Certificate, nil
}

func (g *Gateway) serve() {
	start := func(s *server, role string) {
		g.log.Info("listening", "address", s.address, "role", role)
		go func() {
			if err := s.serve(); !errors.Is(err, http.ErrServerClosed) {
				select {
				case g.servers.failed <- fmt.Errorf("the listener on %s failed: %w", s.address, err):
				default:
				}
			}
		}()
	}
	for _, s := range g.servers.front {
		start(s, "mcp")
	}
	if g.servers.admin != nil {
		start(g.servers.admin, "admin")
	}
}

func (s *server) serve() error {
	if s.TLSConfig != nil {
		return s.ServeTLS(s.listener, "", "")
	}
	return s.Serve(s.listener)
}

func (s *server) track(conn net.Conn, state http.ConnState) {
	if state == http.StateNew {
		s.unused.Store(conn, nil)
	} else if state != http.StateIdle {
		s.unused.Delete(conn)
	}
}

// closeUnused spares a shutdown the 5 s that net/http waits for a client's spare connection.
func (s *server) closeUnused() {
	time.Sleep(firstRequestGrace)
	for conn := range s.unused.Range {
		_ = conn.(net.Conn).Close()
	}
}

func (s *server) close() {
	if s != nil && s.listener != nil {
		_ = s.Close()
		_ = s.listener.Close() // in case it was never served
	}
}
