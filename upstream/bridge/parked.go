package bridge

import (
	"context"
	"crypto/sha256"
	"time"

	"mcp-gateway/internal/base/seal"
	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// maxParked bounds one session's calls that wait for input, so that one caller
// cannot take all the places.
const maxParked = 256

// parking is a call that waits for its client's retry.
type parking struct {
	call   *call
	expiry *time.Timer
}

// ticket is what a requestState holds.
type ticket struct {
	Replica string `json:"r"`
	Parking int64  `json:"p"`
	Expires int64  `json:"e"` // in Unix milliseconds
}

// binding is what must be the same in a retry.
func (t toLegacy) binding(req *upstream.Request) []string {
	arguments := sha256.Sum256(req.Message.Args.Or(wire.EmptyObject()).Canonical())
	return []string{"input", t.opts.Name, req.Endpoint, req.Caller.Owner(), req.Method(), req.Message.Name, string(arguments[:])}
}

// park returns the input_required result that leaves the call waiting.
func (a *attachment) park(requests wire.Object) (*wire.Message, error) {
	t := a.session.key.bridge.toLegacy
	store := t.opts.Store
	limits, id := store.limits.Load(), store.lastID.Add(1)
	state, err := seal.Seal(t.wiring.Load().keys, ticket{store.replica, id, time.Now().Add(limits.InputTimeout).UnixMilli()}, t.binding(a.req)...)
	if err != nil {
		return nil, err
	}

	store.mu.Lock()
	defer store.mu.Unlock()
	if len(store.parked) >= limits.Sessions || a.session.parked == maxParked {
		return nil, wire.ReasonOverloaded.Refuse("too many calls are waiting for input: at most %d for a caller, and %d in all (sessions.max)",
			maxParked, limits.Sessions).WithHeader("Retry-After", "1")
	}
	if !a.charged {
		if err := charge(a.ctx, a.req); err != nil {
			return nil, err
		}
	}
	a.parked, a.charged = true, true
	a.session.parked++
	store.parked[id] = &parking{a.call, time.AfterFunc(limits.InputTimeout, func() {
		if c := store.unpark(id); c != nil {
			c.end("the client gave no input in time")
		}
	})}
	return wire.NewResult(a.req.Message.ID, wire.Object{
		"resultType": wire.String(inputRequired), "inputRequests": requests.Value(), "requestState": wire.String(state),
	}.Value()), nil
}

// unpark gives a call to the first who asks, and nil to any other.
func (s *Store) unpark(id int64) *call {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.parked[id]
	if p == nil {
		return nil
	}
	delete(s.parked, id)
	p.expiry.Stop()
	p.call.session.parked--
	return p.call
}

// resume hands a retry's input to the server, and attaches it to the same call.
func (t toLegacy) resume(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	store, params := t.opts.Store, req.Message.Params
	state, ok := seal.Open[ticket](t.wiring.Load().keys, params.Get("requestState").Str(), t.binding(req)...)
	switch {
	case !ok:
		return nil, wire.ReasonInvalidState.Refuse("requestState was not made for this caller and this call, " +
			"or by a replica with the same seal_keys; replicas also need client affinity")
	case time.Now().UnixMilli() >= state.Expires:
		return nil, wire.ReasonInvalidState.Refuse("requestState has expired (sessions.input_timeout): make the call again")
	case state.Replica != store.replica:
		return nil, wire.ReasonInvalidState.Refuse("the call waits on another replica, or the gateway has restarted: the load balancer needs client affinity")
	}
	c := store.unpark(state.Parking)
	if c == nil {
		return nil, wire.ReasonInvalidState.Refuse("requestState has been used already")
	}

	// A question that the retry leaves open is asked again.
	s, responses := c.session, params.Get("inputResponses")
	s.base.Store(baseOf(req))
	s.mu.Lock()
	answered := s.takeQuestions(func(q *question) bool { return q.carrier == c && responses.Get(q.key).IsObject() })
	s.mu.Unlock()
	for _, q := range answered {
		if roots, err := canonicalRoots(responses.Get(q.key)); err == nil && q.message.Method == methodRoots && !q.tied {
			s.claim(roots)
		}
		s.post(ctx, wire.NewResult(q.message.ID, responses.Get(q.key)), q.target)
	}
	return c.serve(ctx, req)
}
