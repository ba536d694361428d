package httpsse

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"mcp-gateway/internal/transport/sessions"
	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

const (
	// tagKey marks a call on its way through the mux.Conn, which changes its id and
	// drops its headers. The server never sees it.
	tagKey = "mcp-gateway/tag"
	// postPatience bounds a POST that no caller waits for.
	postPatience = 5 * time.Second
)

// call is what the POST of a call needs, besides the message.
type call struct {
	ctx  context.Context //nolint:containedctx // another goroutine sends the POST
	fail context.CancelCauseFunc
	base *upstream.Request
}

// Send implements upstream.Upstream, but for DELETE.
func (s *session) Send(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	base := withoutBody(req)
	s.latest.Store(base)
	switch {
	case req.Verb == http.MethodGet:
		return s.conn.Send(ctx, req)
	case req.Method() == wire.NotifyCancelled && !req.IsCall():
		return s.conn.Send(ctx, req) // only it knows the call's id as the server saw it
	case !req.IsCall():
		if err := s.post(ctx, base, req.Message); err != nil {
			return replyFor(req, err)
		}
		return upstream.Accepted(), nil
	}

	ctx, fail := context.WithCancelCause(ctx)
	tag := s.hold(&call{ctx, fail, base})
	finish := func() {
		s.take(tag)
		fail(nil)
	}
	reply, err := s.conn.Send(ctx, req.WithMessage(req.Message.With(wire.Int(tag), tagKey)))
	if err != nil {
		finish()
		return replyFor(req, err)
	}
	reply.OnClose(finish)
	return reply, nil
}

func (s *session) hold(c *call) (tag int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastTag++
	s.waiting[s.lastTag] = c
	return s.lastTag
}

// take returns nil for a call whose caller has gone.
func (s *session) take(tag int64) *call {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.waiting[tag]
	delete(s.waiting, tag)
	return c
}

// postLines sends what the mux.Conn writes: calls, and their cancellations.
func (s *session) postLines(lines io.Reader) {
	for reader := bufio.NewReader(lines); ; {
		line, err := reader.ReadBytes('\n')
		if err != nil {
			return
		}
		m := wire.Read(line)
		if m.Kind != wire.Request {
			ctx, cancel := context.WithTimeout(s.life, postPatience)
			if err := s.post(ctx, s.latest.Load(), m); err != nil {
				s.opts.Log.Debug("a message did not reach the server", "method", m.Method, "error", err)
			}
			cancel()
		} else if c := s.take(m.Raw.Get(tagKey).Int()); c != nil {
			// Some servers hold a POST until its call has ended, so none waits for another.
			go s.postCall(c, wire.Read(m.Raw.Without(tagKey)))
		}
	}
}

// postCall outlasts its caller by a moment, since the answer often comes before
// the POST's own reply, without which the connection could not serve again.
func (s *session) postCall(c *call, m *wire.Message) {
	ctx, cancel := context.WithCancel(s.life)
	defer cancel()
	defer context.AfterFunc(c.ctx, func() { time.AfterFunc(postPatience, cancel) })()
	err := s.post(ctx, c.base, m)
	if err != nil && s.life.Err() == nil {
		c.fail(err)
	}
	if wire.HasReason(err, wire.ReasonUnknownSession) {
		s.end(sessions.Ended("the server no longer knows it"))
	}
}

func (s *session) post(ctx context.Context, base *upstream.Request, m *wire.Message) error {
	reply, err := s.endpoint.Send(ctx, base.WithMessage(m))
	if err != nil {
		return err
	}
	defer reply.Close()
	switch {
	case reply.Status == http.StatusAccepted:
		return nil
	case reply.Status == http.StatusNotFound && m.Method != wire.MethodInitialize:
		return errUnknownSession()
	case reply.Message == nil || reply.Message.Error == nil:
		return wire.ReasonUpstreamFailed.Refuse("the upstream answered %d with no JSON-RPC error", reply.Status)
	}
	return rejectionOf(reply)
}

// rejectionError is an HTTP error from the server, which the caller should get as it is.
type rejectionError struct {
	upstream.ServerError

	header http.Header
}

func rejectionOf(reply *upstream.Reply) error {
	return &rejectionError{upstream.ServerError{Status: reply.Status, Answer: reply.Message}, reply.Header}
}

// replyFor turns a rejection back into the reply to req, and leaves any other error as it is.
func replyFor(req *upstream.Request, err error) (*upstream.Reply, error) {
	rejection, ok := errors.AsType[*rejectionError](err)
	if !ok {
		return nil, err
	}
	answer := rejection.Answer
	if req.IsCall() {
		answer = answer.With(req.Message.ID, "id")
	}
	return &upstream.Reply{Status: rejection.Status, Header: rejection.header, Message: answer}, nil
}
