package merge

import (
	"context"
	"math"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

const (
	// A fetch goes on after the client has stopped waiting for it, since a server may be slow
	// only to start. These bound how long, and how many such fetches a member may have.
	overdueTimeout = time.Minute
	maxOverdue     = 32
	// lateLifetime is how long the list from such a fetch is served when the member is too slow again.
	lateLifetime = 5 * time.Minute
	// maxDiscoveryWait keeps a handshake well within the 5 s after which Claude Code gives it up.
	maxDiscoveryWait = 3 * time.Second
)

// fetchInTime waits for a listing up to the member's timeout. Whatever it learns, then
// or later, goes to the index, the caller's view and the status page.
func (s source) fetchInTime(ctx context.Context, req *upstream.Request) outcome {
	m := s.member
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), m.Timeout+overdueTimeout)
	done := make(chan outcome, 1)
	go func() {
		defer cancel()
		done <- s.ask(detached, req)
	}()

	select {
	case <-ctx.Done():
		cancel()
		if o := <-done; o.err == nil {
			o.release()
		}
		return outcome{err: context.Cause(ctx)}
	case o := <-done:
		m.memory.late.Invalidate(lateKey(s, req))
		if o.err == nil {
			s.recordListing(req, o.listing, false)
		} else if !wire.IsOverBudget(o.err) {
			s.recordFailure(req, o.err)
		}
		return o
	case <-time.After(m.maxWait(s.kind)):
	}

	o := s.lastLate(req)
	if m.overdue.Add(1) > maxOverdue {
		cancel()
	}
	go func() {
		defer m.overdue.Add(-1)
		if o := <-done; o.err == nil {
			s.keepLate(req, o.listing)
			o.release()
		}
	}()
	return o
}

// lastLate returns the last late listing. Without it, a member that is always slow
// would never be listed, and each of its answers would have clients ask again.
func (s source) lastLate(req *upstream.Request) outcome {
	if l, ok := s.member.memory.late.GetIfPresent(lateKey(s, req)); ok && time.Since(l.received) < lateLifetime {
		release, err := s.member.memory.retain(req, l)
		return outcome{l, release, err}
	}
	err := s.member.tooSlow(s.kind)
	s.recordFailure(req, err)
	return outcome{err: err}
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

// keepLate stores a listing that came after its client had stopped waiting.
func (s source) keepLate(req *upstream.Request, l *listing) {
	l.ttlMs = 0 // by the time it is served, a change may have been announced
	previous, first := s.member.memory.late.Set(lateKey(s, req), l)
	s.recordListing(req, l, !first && l.digest != previous.digest)
}

func (s source) recordListing(req *upstream.Request, l *listing, changed bool) {
	s.member.memory.setIndex(s, req, l)
	s.member.memory.view(req).markPresent(s, changed)
	s.member.report.answered(s.kind)
}

func (s source) recordFailure(req *upstream.Request, err error) {
	s.member.memory.view(req).markMissing(s)
	s.member.report.failed(s.kind, err)
}

// ask sends the requests for a listing.
func (s source) ask(ctx context.Context, req *upstream.Request) (o outcome) {
	// Some servers fail on a method that they lack.
	offered := s.kind == discovery || s.isOffered(ctx, req)
	// The first page's time to live runs while the others are fetched.
	listed, received := upstream.Listing{TTLMs: math.MaxInt32, Public: true}, time.Now()
	if s.kind == discovery {
		listed, o.err = s.member.discover(ctx, req)
		received = time.Now()
	} else if offered {
		listed, o.err = upstream.List(ctx, s.member.Upstream, req, s.kind.list())
	}
	if s.kind == tools && s.member.Merge != nil {
		s.member.Merge.restoreNames(listed.Items)
	}
	if o.err == nil {
		o.listing, o.release, o.err = s.hold(req, listed, received)
	}
	return o
}

// isOffered reports whether the member declares the source's capability. It is true too if discovery fails.
func (s source) isOffered(ctx context.Context, req *upstream.Request) bool {
	declaring := source{s.member, discovery}
	x := declaring.known(req)
	if !x.isFresh() {
		if o := declaring.ask(ctx, req); o.err == nil {
			x = s.member.memory.setIndex(declaring, req, o.listing)
			o.release()
		}
	}
	return x == nil || x.has(s.kind.capability())
}
