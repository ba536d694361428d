package bridge

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// presence notices that a client has left, since few send DELETE. The sign is that
// the stream which it kept open has closed, and that it has been silent since.
type presence struct {
	limits *atomic.Pointer[Limits]
	// onGone is called once the client has been absent for Limits.Linger.
	onGone func()

	mu       sync.Mutex
	requests int // open, streams included
	streamed bool
	timer    *time.Timer
}

// enter counts the client as present until leave is called.
func (p *presence) enter(stream bool) (leave func()) {
	p.change(+1, stream)
	return func() { p.change(-1, false) }
}

// change also starts the wait again.
func (p *presence) change(requests int, stream bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.requests, p.streamed = p.requests+requests, p.streamed || stream; p.timer != nil {
		p.timer.Stop()
	}
	if p.streamed && p.requests == 0 {
		p.timer = time.AfterFunc(p.limits.Load().Linger, p.onGone)
	}
}

func (p *presence) isAbsent() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.streamed && p.requests == 0
}

// endIfCostly ends an absent client's conversation if it holds a process, or if the
// client was connect, which does not come back. Any other may resume until it is idle.
func (s *Store) endIfCostly(c *conversation) {
	launched := slices.ContainsFunc(s.sessions.find(c.owns), func(held *session) bool { return held.key.bridge.opts.Stdio })
	if c.presence.isAbsent() && (launched || c.client.Version == "") {
		s.end(c)
	}
}

// endAbandoned ends the processes that a subject's absent clients hold on this
// upstream, since one may still have a lock that the next one needs.
func (b *Bridge) endAbandoned(next *session) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for _, held := range b.opts.Store.sessions.find(func(key sessionKey) bool { return key.bridge == b && key.owner == next.key.owner }) {
			if c := held.key.conversation; c != nil && c != next.key.conversation && c.presence.isAbsent() {
				b.opts.Store.end(c)
			}
		}
	}()
	select {
	case <-ended:
	case <-next.ctx.Done():
	}
}

// isAboutPresence reports whether a request opens or ends the listen by which a
// connect process shows that it still runs.
func isAboutPresence(req *upstream.Request) bool {
	m := req.Message
	return req.Conversation != "" && (m.Method == wire.MethodListen && m.ID.Str() == wire.PresenceID ||
		m.Method == wire.NotifyCancelled && m.Params.Get("requestId").Str() == wire.PresenceID)
}

// attend serves that listen, which reaches no server.
func (s *Store) attend(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	for _, ended := range s.conversations.under(req.Conversation) {
		if ended.ctx.Err() != nil { // the process was only out of reach, and begins afresh
			s.conversations.forget(req.Conversation, ended)
		}
	}
	c, release, err := s.conversation(&upstream.Handshake{Conversation: req.Conversation})
	if err != nil {
		return nil, err
	}
	if !req.IsCall() {
		defer release()
		s.end(c)
		return upstream.Accepted(), nil
	}
	reply := head{}.reply(wire.Filter{}.Acknowledgement(req.Message.ID), func() (*wire.Message, error) {
		select {
		case <-ctx.Done():
		case <-c.ctx.Done():
		}
		return wire.NewListenResult(req.Message.ID), context.Cause(ctx)
	}, upstream.Answered)
	reply.OnClose(c.presence.enter(true))
	reply.OnClose(release)
	return reply, nil
}
