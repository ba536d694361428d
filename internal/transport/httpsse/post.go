package httpsse

import (
	"context"
	"errors"
	"net/http"
	"time"

	"mcp-gateway/internal/transport/sessions"
	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// postPatience bounds a POST that no caller waits for.
const postPatience = 5 * time.Second

// Send implements upstream.Upstream, but for DELETE.
func (s *session) Send(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	s.latest.Store(withoutBody(req))
	reply, err := s.conn.Send(ctx, req)
	if err == nil {
		return reply, nil
	}
	if wire.HasReason(err, wire.ReasonUnknownSession) {
		s.end(sessions.Ended("the server no longer knows it"))
	}
	return replyFor(req, err)
}

// Post implements mux.Poster. A call's POST outlasts its caller by a moment, since the answer
// often comes before the POST's own reply, without which the connection could not serve again.
func (s *session) Post(caller context.Context, req *upstream.Request, m *wire.Message) error {
	if m.Kind != wire.Request {
		return s.post(caller, withoutBody(req), m)
	}
	ctx, cancel := context.WithCancel(s.life)
	defer cancel()
	defer context.AfterFunc(caller, func() { time.AfterFunc(postPatience, cancel) })()
	if err := s.post(ctx, withoutBody(req), m); ctx.Err() == nil {
		return err
	}
	return nil // the server may well be at work on it
}

// PostCancellation implements mux.Poster.
func (s *session) PostCancellation(m *wire.Message) {
	go func() {
		ctx, cancel := context.WithTimeout(s.life, postPatience)
		defer cancel()
		if err := s.post(ctx, s.latest.Load(), m); err != nil {
			s.opts.Log.Debug("a message did not reach the server", "method", m.Method, "error", err)
		}
	}()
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
