package routing

import (
	"context"
	"slices"
	"sync"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// Member is a target with its share of a pool's requests.
type Member struct {
	Target *Target
	// Weight 0 drains the target: it serves only the sessions and tasks that it has.
	Weight int
}

// PoolOptions describe an upstream's targets.
type PoolOptions struct {
	Members []Member
	// LeastInFlight prefers the target with the fewest calls for its weight.
	LeastInFlight bool
	// OnRetry is called each time a request goes on to another target.
	OnRetry func()
}

// Pool spreads requests over interchangeable targets.
type Pool struct {
	opts PoolOptions
	// active are the members that take new work.
	active []Member

	mu     sync.Mutex
	credit []int // of each active member, for smooth weighted round-robin
}

// NewPool makes a pool.
func NewPool(opts PoolOptions) *Pool {
	active := slices.DeleteFunc(slices.Clone(opts.Members), func(m Member) bool { return m.Weight == 0 })
	return &Pool{opts: opts, active: active, credit: make([]int, len(active))}
}

// Send implements upstream.Upstream. A request goes to a second target only if
// it never left for the first, or is a read.
func (p *Pool) Send(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	if req.Target != "" || req.Session != nil && req.Session.Target != "" {
		return p.sendPinned(ctx, req)
	}
	if len(p.active) == 0 {
		return nil, wire.ReasonUpstreamUnavailable.Refuse("the upstream has no target that takes new requests (targets[].resolve, targets[].weight)").BeforeSending()
	}
	tried := make([]*Target, 0, 4)
	for {
		target := p.pick(tried, !req.Modern && req.Method() != wire.MethodInitialize)
		tried = append(tried, target)
		reply, err := target.send(ctx, req)
		if opensSession(req, reply) && reply.Session == nil && p.isMixed(ctx, req) {
			reply.Session = &upstream.Session{Target: target.opts.Name}
		}
		if len(tried) == len(p.active) || ctx.Err() != nil || !mayRetry(req, reply, err) {
			return reply, err
		}
		if reply != nil {
			reply.Close()
		}
		p.opts.OnRetry()
	}
}

func mayRetry(req *upstream.Request, reply *upstream.Reply, err error) bool {
	return err != nil && wire.AsRefusal(err).Unsent || wire.IsRead(req.Method()) && isFailure(reply, err)
}

// sendPinned serves a session or a task, which only its own target knows, ejected or not.
func (p *Pool) sendPinned(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	name := req.Target
	if name == "" {
		name = req.Session.Target
	}
	for _, member := range p.opts.Members {
		if member.Target.opts.Name == name {
			return member.Target.send(ctx, req)
		}
	}
	if req.Target != "" {
		return nil, wire.ReasonUnknownTask.Refuse("the server that made this task is no longer among the targets")
	}
	return nil, wire.ReasonUnknownSession.Refuse("this session's server is no longer among the targets: send initialize again")
}

// pick chooses among the untried targets: a healthy one if it can, but an
// ejected one is better than a certain failure. A legacy request that is sessionless
// avoids the targets that are known to keep sessions, which would refuse it.
func (p *Pool) pick(tried []*Target, sessionless bool) *Target {
	members := p.active
	if len(members) == 1 {
		return members[0].Target
	}
	candidates := make([]int, 0, 8)
	for _, needs := range [...]struct{ health, noSessions bool }{{true, sessionless}, {true, false}, {false, false}} {
		for i, m := range members {
			if t := m.Target; !slices.Contains(tried, t) && (!needs.health || t.healthy.Load()) && (!needs.noSessions || t.sessions.Load() != stateful) {
				candidates = append(candidates, i)
			}
		}
		if len(candidates) > 0 {
			break
		}
	}
	if p.opts.LeastInFlight {
		candidates = p.leastLoaded(candidates)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	best, total := candidates[0], 0
	for _, i := range candidates {
		p.credit[i] += members[i].Weight
		total += members[i].Weight
		if p.credit[i] > p.credit[best] {
			best = i
		}
	}
	p.credit[best] -= total
	return members[best].Target
}

func (p *Pool) leastLoaded(candidates []int) []int {
	least := candidates[:0]
	var lowest float64
	for _, i := range candidates {
		m := p.active[i]
		load := float64(m.Target.inFlight.Load()) / float64(m.Weight)
		if len(least) == 0 || load < lowest {
			least, lowest = least[:0], load
		}
		if load == lowest {
			least = append(least, i)
		}
	}
	return least
}
