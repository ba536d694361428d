package connect

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

const (
	deleteTimeout = 2 * time.Second
	// A stream that has ended is opened again after a pause, which the server may set.
	minPause, defaultPause = 10 * time.Millisecond, time.Second
)

// legacy is the state of a client that began with initialize.
type legacy struct {
	session   atomic.Pointer[session]
	renewing  sync.Mutex
	following sync.Once
}

func (l *legacy) current() *session { return l.session.Load() }

// session is one handshake's outcome.
type session struct {
	initialize *wire.Message
	version    string
	state      *upstream.Session // nil with a server that keeps none
}

// request makes a legacy request. s is nil before the handshake.
func (s *session) request(verb string, m *wire.Message) *upstream.Request {
	req := newRequest(verb, m)
	if s != nil {
		req.Session = s.state
		req.Header.Set(wire.HeaderVersion, s.version)
	}
	return req
}

func (r *relay) initialize(ctx context.Context, m *wire.Message) {
	s, answer, err := r.handshake(ctx, m)
	if s != nil {
		r.endSession(ctx)
		r.legacy.session.Store(s)
	}
	r.answer(m, answer, err)
}

// handshake returns no session if the server's answer is an error.
func (r *relay) handshake(ctx context.Context, m *wire.Message) (*session, *wire.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, orderedTimeout)
	defer cancel()
	reply, err := r.server.Send(ctx, newRequest(http.MethodPost, m))
	if err != nil {
		return nil, nil, err
	}
	defer reply.Close()
	answer, err := reply.Answer()
	if err != nil || answer.Error != nil {
		return nil, answer, err
	}
	version := cmp.Or(answer.Result.Get("protocolVersion").Str(), wire.LatestLegacyVersion)
	return &session{initialize: m, version: version, state: reply.Session}, answer, nil
}

// renew replaces a session that the server has ended. On stdio a session lasts
// as long as the process, so the client would never do that itself.
func (r *relay) renew(ctx context.Context, stale *session) (*session, error) {
	r.legacy.renewing.Lock()
	defer r.legacy.renewing.Unlock()
	if s := r.legacy.current(); s != stale {
		return s, nil
	}
	s, answer, err := r.handshake(ctx, stale.initialize)
	if err != nil {
		return nil, err
	}
	if s == nil {
		return nil, wire.ReasonUpstreamFailed.Refuse("the server has ended the session, and refuses another: %s", wire.Quote(answer.Error.Get("message").Str()))
	}
	if err := r.deliver(ctx, s.request(http.MethodPost, wire.NewRequest(nil, wire.NotifyInitialized, nil))); err != nil {
		return nil, err
	}
	r.log.Info("session renewed")
	r.legacy.session.Store(s)
	return s, nil
}

// follow keeps the GET stream open, for a server that has one. It renews no
// session: an idle client should not take back a process that was taken from it.
func (r *relay) follow(ctx context.Context) {
	var at position
	var followed *session
	for over := false; ; {
		if s := r.legacy.current(); s != followed {
			at, followed, over = position{}, s, false
		}
		if !over {
			reply, err := r.server.Send(ctx, at.resuming(followed.request(http.MethodGet, nil)))
			over = wire.HasReason(err, wire.ReasonUnknownSession)
			if err == nil {
				// A conflict passes when the server notices that the last stream has gone.
				over = reply.Events == nil && reply.Status != http.StatusConflict && reply.Status != http.StatusTooManyRequests &&
					reply.Status < http.StatusInternalServerError
				_, _ = r.drain(reply, &at)
			}
		}
		if !at.pause(ctx) {
			return
		}
	}
}

func (r *relay) endSession(ctx context.Context) {
	if s := r.legacy.current(); s != nil && s.state != nil {
		ctx, cancel := context.WithTimeout(ctx, deleteTimeout)
		defer cancel()
		_ = r.deliver(ctx, s.request(http.MethodDelete, nil)) // a server need not allow it
	}
}

// position is how far a stream has been read.
type position struct {
	lastEvent string
	retry     time.Duration
}

func (p *position) advance(event wire.Event) {
	p.lastEvent = cmp.Or(event.Field("id"), p.lastEvent)
	if ms, err := strconv.ParseUint(event.Field("retry"), 10, 32); err == nil {
		p.retry = max(time.Duration(ms)*time.Millisecond, minPause)
	}
}

func (p *position) resuming(req *upstream.Request) *upstream.Request {
	if p.lastEvent != "" {
		req.Header.Set(wire.HeaderLastEvent, p.lastEvent)
	}
	return req
}

// pause waits as long as the server asked, and reports whether to go on.
func (p *position) pause(ctx context.Context) bool {
	select {
	case <-time.After(cmp.Or(p.retry, defaultPause)):
		return true
	case <-ctx.Done():
		return false
	}
}
