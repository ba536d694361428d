package gateway

import (
	"net/url"
	"strconv"
	"strings"

	"mcp-gateway/internal/app/config"
	"mcp-gateway/internal/base/localnet"
	"mcp-gateway/internal/base/status"
	"mcp-gateway/internal/transport/httpsse"
	"mcp-gateway/routing"
	"mcp-gateway/upstream"
	"mcp-gateway/upstream/credentials"
	"mcp-gateway/upstream/remote"
)

// target is a pool's target, and the server behind it, for check --probe.
type target struct {
	*routing.Target

	server upstream.Upstream
	// personal means that the server learns who is calling.
	personal bool
}

// targetOptions are all that a target is built from. Its weight is not among them,
// so that its health outlasts a change of that.
type targetOptions struct {
	Target      routing.TargetOptions
	Remote      remote.Options
	TLS         config.ClientTLS
	Credentials credentialOptions
	// SSE is set for the HTTP+SSE transport.
	SSE *httpsse.Options
}

type credentialOptions struct {
	Upstream        string
	OAuth           *config.OAuth
	IdentityHeaders map[string]string
}

func (g *Gateway) buildPool(own *holder, s *stack, from stackOptions) error {
	u := from.Upstream
	opts := targetOptions{
		Target: routing.TargetOptions{Legacy: u.Era == "legacy", Failures: u.Health.Failures, ProbeInterval: u.Health.Interval, ProbeTimeout: u.Health.Timeout},
		Remote: remote.Options{Path: u.Path, Header: u.Header(), IdleTimeout: u.IdleTimeout, ThirdParty: u.ThirdParty},
		TLS:    u.TLS, Credentials: credentialOptions{s.name, u.OAuth, u.IdentityHeaders},
	}
	if u.IsSSE() {
		opts.SSE = &httpsse.Options{Name: s.name, IdleTimeout: from.IdleTimeout, KeepAlive: from.KeepAlive, Limits: from.Limits}
	}
	pool := routing.PoolOptions{LeastInFlight: u.Balance == "least_in_flight", OnRetry: func() { g.telemetry.Retried(s.name) }}
	seen := map[string]int{}
	for _, t := range u.Targets {
		name := publicName(string(t.URL))
		if seen[name]++; seen[name] > 1 {
			name += "#" + strconv.Itoa(seen[name])
		}
		opts.Target.Name, opts.Remote.Address = name, string(t.URL)
		kept, err := take(&g.shelf, own, opts, g.newTarget)
		if err != nil {
			return err
		}
		s.targets, s.personal = append(s.targets, kept), kept.personal
		pool.Members = append(pool.Members, routing.Member{Target: kept.Target, Weight: t.Weight})
	}
	s.behindBridge, s.describe = routing.NewPool(pool), func(d *status.Upstream) {
		for _, t := range s.targets {
			d.Targets = append(d.Targets, t.Status())
		}
	}
	return nil
}

func (g *Gateway) newTarget(own *holder, opts targetOptions) (*target, error) {
	creds, err := take(&g.shelf, own, opts.Credentials, newCredentials)
	if err != nil {
		return nil, err
	}
	opts.Remote.TLS, opts.Remote.Personal = opts.TLS.Config, creds.Personal()
	server, err := remote.New(opts.Remote)
	if err != nil {
		return nil, err
	}
	own.onRelease(server.Close)
	t := opts.Target
	t.Server, t.Log = creds.Wrap(server), g.log.With("upstream", opts.Credentials.Upstream)
	t.Transport, _, _ = strings.Cut(t.Name, ":")
	if opts.SSE != nil {
		sse := *opts.SSE
		sse.Limits.Budget, sse.Log = g.proxy.Budget(), t.Log
		sessions := httpsse.New(server, sse)
		own.onRelease(sessions.Close)
		t.Server, t.Transport = creds.Wrap(sessions), "sse"
	}
	built := &target{routing.NewTarget(t), t.Server, creds.Personal()}
	own.onRelease(built.Close)
	return built, nil
}

func newCredentials(_ *holder, from credentialOptions) (*credentials.Credentials, error) {
	opts := credentials.Options{Name: from.Upstream, IdentityHeaders: from.IdentityHeaders}
	if o := from.OAuth; o != nil {
		opts.OAuth = &credentials.OAuth{
			Grant: o.Grant, TokenURL: o.TokenURL, ClientID: o.ClientID, ClientSecret: o.ClientSecret,
			Audience: o.Audience, Resource: o.Resource, Scopes: o.Scopes,
		}
		opts.TLS = o.TLS
	}
	return credentials.New(opts)
}

// publicName is an address without the parts that may hold a secret. Sealed
// session ids carry it, so it must not change between releases.
func publicName(address string) string {
	u, err := url.Parse(address)
	if localnet.IsLocal(address) || err != nil {
		return address
	}
	// Hosted servers put keys in the path, as segments longer than any word.
	const longestWord = 20
	segments := strings.Split(u.EscapedPath(), "/")
	for i, segment := range segments {
		if len(segment) > longestWord {
			segments[i] = "~" + fingerprint(segment)[:8]
		}
	}
	return u.Scheme + "://" + u.Host + strings.Join(segments, "/")
}
