package bridge

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// Limits bound a Store.
type Limits struct {
	// IdleTimeout ends a session that has no request and no stream.
	IdleTimeout time.Duration
	// InputTimeout is how long a call waits for the client's input.
	InputTimeout time.Duration
	// Linger is how long a launched server outlasts a client that has left.
	Linger time.Duration
	// Sessions bounds the clients' sessions, the servers' and the parked calls, each.
	Sessions int
}

// Store is what the bridges of one process hold between requests. They share
// it, since one client's calls may be routed to several of them.
type Store struct {
	// replica tells this process's parked calls from another's.
	replica string
	limits  atomic.Pointer[Limits]
	lastID  atomic.Int64

	conversations table[string, *conversation]
	sessions      table[sessionKey, *session]

	mu     sync.Mutex
	parked map[int64]*parking
}

// NewStore makes an empty store.
func NewStore(limits Limits) *Store {
	s := &Store{replica: rand.Text()[:12], parked: map[int64]*parking{}}
	s.conversations.limits, s.sessions.limits = &s.limits, &s.limits
	s.SetLimits(limits)
	return s
}

// SetLimits changes the limits for what happens from now on.
func (s *Store) SetLimits(limits Limits) { s.limits.Store(&limits) }

// charge counts a call that outlives its request against the bytes that the gateway
// may hold, until ctx ends. Its overhead is what bounds the number of small calls.
func charge(ctx context.Context, req *upstream.Request) error {
	const overhead = 32 << 10
	lease := &wire.Lease{Budget: req.Limits.Budget}
	err := lease.Grow(overhead + 2*len(req.Message.Raw)) // it is held in both eras' forms
	context.AfterFunc(ctx, lease.Release)
	return err
}
