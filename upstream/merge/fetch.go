package merge

import (
	"bytes"
	"context"
	"math"
	"slices"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

const (
	// A fetch runs on after its wait, since a server may be slow only to start.
	// These bound how long, and how many for each member.
	overdueTimeout = time.Minute
	maxOverdue     = 32
	// lateLifetime is how long a late list may stand in for one that is late again.
	lateLifetime = 5 * time.Minute
	// maxDiscoveryWait keeps a handshake well within the 5 s after which Claude Code gives it up.
	maxDiscoveryWait = 3 * time.Second
)

// listing is one member's list or, as a list of one, its discovery.
type listing struct {
	upstream.Listing
	received time.Time
	// keys are the items' names, URIs or templates.
	keys []string
}

func (l *listing) size() int {
	size := 256
	for i, item := range l.Items {
		size += len(item) + len(l.keys[i]) + 64
	}
	return size
}

func (l *listing) equal(other *listing) bool {
	return slices.EqualFunc(l.Items, other.Items, func(a, b wire.Value) bool { return bytes.Equal(a, b) })
}

type outcome struct {
	listing *listing
	err     error
}

// fetch gets a listing within the member's timeout. Whatever it learns, then or
// later, goes to the index, the caller's view and the status page.
func (s source) fetch(ctx context.Context, req *upstream.Request) (*listing, error) {
	m := s.member
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), m.Timeout+overdueTimeout)
	done := make(chan outcome, 1)
	go func() {
		defer cancel()
		l, err := s.ask(detached, req)
		done <- outcome{l, err}
	}()

	select {
	case <-ctx.Done():
		cancel()
		return nil, context.Cause(ctx)
	case o := <-done:
		m.memory.late.Invalidate(lateKey(s, req))
		if o.err != nil {
			return nil, s.recordFailure(req, o.err)
		}
		s.recordListing(req, o.listing, false)
		return o.listing, nil
	case <-time.After(m.maxWait(s.kind)):
	}

	l, err := s.lastLate(req)
	if m.overdue.Add(1) > maxOverdue {
		cancel()
	}
	go func() {
		defer m.overdue.Add(-1)
		if o := <-done; o.err == nil {
			s.keepLate(req, o.listing)
		}
	}()
	return l, err
}

// lastLate returns the last late listing. Without it, a member that is always slow
// would never be listed, and each of its answers would have clients ask again.
func (s source) lastLate(req *upstream.Request) (*listing, error) {
	if l, ok := s.member.memory.late.GetIfPresent(lateKey(s, req)); ok && time.Since(l.received) < lateLifetime {
		return l, nil
	}
	return nil, s.recordFailure(req, s.member.tooSlow(s.kind))
}

// maxWait is how long a client's request waits for the member.
func (m *member) maxWait(k kind) time.Duration {
	if k == discovery {
		return min(m.Timeout, maxDiscoveryWait)
	}
	return m.Timeout
}

func (m *member) tooSlow(k kind) error {
	return wire.ReasonUpstreamTimeout.Refuse("the member %s gave no answer within %s (its timeout in the merge)", m.Name, m.maxWait(k))
}

func (s source) keepLate(req *upstream.Request, l *listing) {
	l.TTLMs = 0 // by the time it stands in, a change may have been announced
	previous, first := s.member.memory.late.Set(lateKey(s, req), l)
	s.recordListing(req, l, !first && !l.equal(previous))
}

func (s source) recordListing(req *upstream.Request, l *listing, changed bool) {
	s.member.memory.slot(s, req).latest.Store(newIndex(s.kind, l))
	s.member.memory.view(req).markPresent(s, changed)
	s.member.report.answered(s.kind)
}

func (s source) recordFailure(req *upstream.Request, err error) error {
	s.member.memory.view(req).markMissing(s)
	s.member.report.failed(s.kind, err)
	return err
}

func (s source) ask(ctx context.Context, req *upstream.Request) (*listing, error) {
	if s.kind == discovery {
		result, err := upstream.Call(ctx, s.member.Upstream, req.Derive(wire.MethodDiscover, nil))
		return &listing{received: time.Now(), keys: []string{""}, Listing: upstream.Listing{
			Items: []wire.Value{result}, TTLMs: result.Get("ttlMs").Int(), Public: result.Get("cacheScope").Str() == "public",
		}}, err
	}
	if declared := s.discovery(ctx, req); declared != nil && !declared.has(s.kind.list().Capability()) {
		// Some servers fail on a method that they lack.
		return &listing{received: time.Now(), Listing: upstream.Listing{TTLMs: math.MaxInt32, Public: true}}, nil
	}
	// The first page's time to live runs while the others are fetched.
	l := &listing{received: time.Now()}
	var err error
	l.Listing, err = upstream.List(ctx, s.member.Upstream, req, s.kind.list())
	for _, item := range l.Items {
		l.keys = append(l.keys, item.Get(s.kind.list().Key).Str())
	}
	return l, err
}

// discovery returns the index of what the member offers, or nil if it will not say.
func (s source) discovery(ctx context.Context, req *upstream.Request) *index {
	declaring := source{s.member, discovery}
	slot := s.member.memory.slot(declaring, req)
	x := slot.latest.Load()
	if x != nil && time.Now().Before(x.due) {
		return x
	}
	if l, err := declaring.ask(ctx, req); err == nil {
		x = newIndex(discovery, l)
		slot.latest.Store(x)
	}
	return x
}
