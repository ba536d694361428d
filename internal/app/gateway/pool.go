package gateway

import (
	"net/url"
	"strconv"
	"strings"

	"mcp-gateway/internal/app/config"
	"mcp-gateway/internal/base/localnet"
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
}

func (a *assembly) buildPool(own *holder, s *stack, u *config.Upstream) (upstream.Upstream, error) {
	g := a.gateway
	credentialsKey := fingerprint(s.name, u.OAuth, u.IdentityHeaders, u.TLS)
	creds, err := g.credentials.take(own, credentialsKey, func(*holder) (*credentials.Credentials, error) {
		return credentials.New(credentialOptions(s.name, u))
	})
	if err != nil {
		return nil, err
	}
	s.personal = creds.Personal()

	pool := routing.PoolOptions{LeastInFlight: u.Balance == "least_in_flight", OnRetry: func() { g.telemetry.Retried(s.name) }}
	var sse httpsse.Options
	if c := a.config; u.IsSSE() {
		sse = httpsse.Options{Name: s.name, IdleTimeout: c.Sessions.IdleTimeout, KeepAlive: c.Streams.KeepAlive, Limits: a.limits(), Log: s.log}
	}
	seen := map[string]int{}
	for _, t := range u.Targets {
		name := publicName(string(t.URL))
		if seen[name]++; seen[name] > 1 {
			name += "#" + strconv.Itoa(seen[name])
		}
		key := fingerprint(credentialsKey, name, t.URL, u.Path, u.Headers, u.IdleTimeout, u.Health, u.Era,
			u.Transport, u.ThirdParty, sse.IdleTimeout, sse.KeepAlive, sse.Limits.MessageBytes)
		kept, err := g.targets.take(own, key, func(own *holder) (*target, error) {
			server, err := remote.New(remote.Options{
				Address: string(t.URL), Path: u.Path, Header: u.Header(), TLS: u.TLS.Config, IdleTimeout: u.IdleTimeout,
				ThirdParty: u.ThirdParty, Personal: creds.Personal(),
			})
			if err != nil {
				return nil, err
			}
			own.onRelease(server.Close)
			transport, _, _ := strings.Cut(name, ":")
			built := &target{server: creds.Wrap(server)}
			if u.IsSSE() {
				sessions := httpsse.New(server, sse)
				own.onRelease(sessions.Close)
				built.server, transport = creds.Wrap(sessions), u.Transport
			}
			built.Target = routing.NewTarget(routing.TargetOptions{
				Name: name, Transport: transport, Server: built.server, Legacy: u.Era == "legacy", Log: s.log,
				Failures: u.Health.Failures, ProbeInterval: u.Health.Interval, ProbeTimeout: u.Health.Timeout,
			})
			own.onRelease(built.Close)
			return built, nil
		})
		if err != nil {
			return nil, err
		}
		s.targets = append(s.targets, kept)
		pool.Members = append(pool.Members, routing.Member{Target: kept.Target, Weight: t.Weight})
	}
	return routing.NewPool(pool), nil
}

func credentialOptions(name string, u *config.Upstream) credentials.Options {
	opts := credentials.Options{Name: name, IdentityHeaders: u.IdentityHeaders}
	if o := u.OAuth; o != nil {
		opts.OAuth = &credentials.OAuth{
			Grant: o.Grant, TokenURL: o.TokenURL, ClientID: o.ClientID, ClientSecret: o.ClientSecret,
			Audience: o.Audience, Resource: o.Resource, Scopes: o.Scopes,
		}
		opts.TLS = o.TLS
	}
	return opts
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
