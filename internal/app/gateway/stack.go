package gateway

import (
	"crypto/rand"
	"log/slog"
	"strings"

	"mcp-gateway/internal/app/config"
	"mcp-gateway/internal/base/match"
	"mcp-gateway/internal/base/seal"
	"mcp-gateway/internal/base/status"
	"mcp-gateway/internal/peer/catalog"
	"mcp-gateway/upstream"
	"mcp-gateway/upstream/bridge"
	"mcp-gateway/upstream/cache"
	"mcp-gateway/upstream/child"
	"mcp-gateway/upstream/merge"
)

// stack is one upstream with its wrappers. From the outside in, they are the
// catalog's watch, the cache, the era bridge, the timeout and the client span.
type stack struct {
	upstream.Upstream

	name, key string
	log       *slog.Logger
	// personal means that the server learns who is calling.
	personal     bool
	tools        *catalog.Catalog
	bridge       *bridge.Bridge
	behindBridge upstream.Upstream

	// One of these is at the bottom.
	targets []*target
	child   *child.Server
	merge   *merge.Merge
}

// stack returns the named upstream, with its members built before it.
func (a *assembly) stack(name string) (s *stack, err error) {
	if s = a.stacks[name]; s != nil {
		return s, nil
	}
	c, u := a.config, a.config.Upstreams[name]
	key := fingerprint(name, u, c.Sessions.IdleTimeout, c.Sessions.Linger, c.Streams.KeepAlive, c.Limits.MessageBytes)
	for _, m := range u.Merge {
		member, err := a.stack(m.Upstream)
		if err != nil {
			return nil, err
		}
		key = fingerprint(key, member.key)
	}
	if u.Merge != nil {
		key = a.gateway.mergeKey(name, key)
	}
	h := new(holder)
	a.upstreams = append(a.upstreams, h)
	s, err = a.gateway.stacks.take(h, key, func(own *holder) (*stack, error) {
		s := &stack{name: name, key: key, log: a.gateway.log.With("upstream", name)}
		return s, a.buildStack(own, s, u)
	})
	a.stacks[name] = s
	return s, err
}

// mergeKey finds only the merge in force. An earlier one with the same settings may
// still be draining, but it has handed its streams over for good.
func (g *Gateway) mergeKey(name, settings string) string {
	if a := g.current.Load(); a != nil && a.stacks[name] != nil && strings.HasPrefix(a.stacks[name].key, settings) {
		return a.stacks[name].key
	}
	return settings + rand.Text()
}

func (a *assembly) buildStack(own *holder, s *stack, u *config.Upstream) (err error) {
	g, era := a.gateway, u.Era
	// The bridge holds sessions, so it is kept for as long as they could go on:
	// with the same child, or through any change to a pool or a merge.
	var bottom upstream.Upstream
	var sessionsKey string
	switch {
	case u.Merge != nil:
		bottom, era, sessionsKey = a.buildMerge(s, u), "modern", "merge"
	case u.IsStdio():
		bottom, sessionsKey = a.buildChild(own, s, u)
	default:
		if bottom, err = a.buildPool(own, s, u); err != nil {
			return err
		}
	}
	s.behindBridge = bottom
	if u.Merge == nil { // each member has its own timeout and span
		s.behindBridge = upstream.WithTimeout(g.telemetry.Traced(s.name, bottom), s.name, u.Timeout)
	}
	s.bridge, _ = g.bridges.take(own, fingerprint(s.name, era, u.Share, u.Transport, sessionsKey), func(own *holder) (*bridge.Bridge, error) {
		b := bridge.New(bridge.Options{Name: s.name, Era: era, Stdio: u.IsStdio(), SSE: u.IsSSE(), ShareByUser: u.Share == "user", Store: g.sessions, Log: s.log})
		own.onRelease(b.Close)
		return b, nil
	})
	s.Upstream, s.tools = s.bridge, catalog.New(s.personal)
	if u.Cache.Enabled && u.Merge == nil {
		s.Upstream = g.cache.Wrap(s.Upstream, cache.Options{
			Name: s.key, Resources: u.Cache.Resources, Personal: s.personal,
			OnLookup: func(hit bool) { g.telemetry.CacheLookup(s.name, hit) },
		})
	}
	s.Upstream = s.tools.Watch(s.Upstream)
	return nil
}

func (a *assembly) buildMerge(s *stack, u *config.Upstream) upstream.Upstream {
	var members []merge.Member
	for _, m := range u.Merge {
		member := a.stacks[m.Upstream]
		s.personal = s.personal || member.personal
		members = append(members, merge.Member{
			Name: m.Upstream, Upstream: member, Prefix: *m.Prefix, Tools: match.NewGlobs(m.Tools), Rename: m.Rename, Timeout: m.Timeout,
		})
	}
	g := a.gateway // the merge may outlive this assembly and its keys
	s.merge = merge.New(merge.Options{
		Name: s.name, Members: members, Personal: s.personal, Log: s.log, Keys: func() *seal.Keys { return g.current.Load().keys },
	})
	return s.merge
}

func (a *assembly) buildChild(own *holder, s *stack, u *config.Upstream) (server upstream.Upstream, key string) {
	g := a.gateway
	opts := child.Options{
		Name: s.name, Command: u.Command, Args: u.Args, Env: u.Env, Dir: string(u.Dir), Transport: u.Transport, Path: u.Path, Era: u.Era,
		MaxProcesses: u.MaxProcesses, IdleTimeout: a.config.Sessions.IdleTimeout, Linger: a.config.Sessions.Linger,
		KeepAlive: a.config.Streams.KeepAlive, Limits: a.limits(), Log: g.log,
		OnStart: func() { g.telemetry.ChildStarted(s.name) },
		OnExit:  func() { g.telemetry.ChildExited(s.name) },
	}
	if u.Command == "" {
		opts.Socket = string(u.Targets[0].URL)
	}
	key = fingerprint(s.name, u.Command, u.Args, u.Env, u.Dir, opts.Socket, u.Transport, u.Path, u.Era, u.MaxProcesses,
		opts.IdleTimeout, opts.Linger, opts.KeepAlive, opts.Limits.MessageBytes)
	s.child, _ = g.children.take(own, key, func(own *holder) (*child.Server, error) {
		server := child.New(opts)
		own.onRelease(server.Close)
		return server, nil
	})
	return s.child, key
}

func (s *stack) status() status.Upstream {
	described := status.Upstream{Name: s.name, Era: s.bridge.Era(), Tools: s.tools.Names()}
	for _, t := range s.targets {
		described.Targets = append(described.Targets, t.Status())
	}
	if s.child != nil {
		described.Children = s.child.Status()
	}
	if s.merge != nil {
		described.Members = s.merge.Status()
	}
	return described
}
