// Package httpsse makes a server of the deprecated HTTP+SSE transport (revision
// 2024-11-05) behave like a legacy Streamable HTTP server.
//
// Such a server keeps a session for as long as one GET stream is open. The stream's
// first event names a URL to POST messages to, and every answer comes on the stream.
package httpsse

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"sync"
	"time"

	"mcp-gateway/internal/transport/sessions"
	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
	"mcp-gateway/upstream/remote"
)

// maxSessions bounds the streams to one server.
const maxSessions = 1024

// Options describe the sessions.
type Options struct {
	// Name is the upstream's, for messages.
	Name string
	// IdleTimeout ends a session with no call and no stream of the client's.
	IdleTimeout time.Duration
	// KeepAlive is how long a call's status waits for its first message.
	KeepAlive time.Duration
	Limits    wire.Limits
	Log       *slog.Logger
	// PerSubject is the percentage of the sessions that one subject may hold. Zero means all.
	PerSubject int
}

// Server is one HTTP+SSE server, and the sessions that are open on it.
type Server struct {
	target *remote.Target
	opts   Options
	bound  sessions.Bound
	life   context.Context //nolint:containedctx // sessions outlive requests
	stop   context.CancelCauseFunc

	mu       sync.Mutex
	sessions map[string]*entry
}

// entry is a session and its use. Server.mu guards it.
type entry struct {
	*session
	sessions.Usage

	id string
}

// New connects to nothing yet.
func New(target *remote.Target, opts Options) *Server {
	s := &Server{target: target, opts: opts, sessions: map[string]*entry{}}
	s.bound = sessions.Bound{
		Max: maxSessions, PerSubject: opts.PerSubject, KeepsStreams: true,
		Full: fmt.Sprintf("all %d sessions on this HTTP+SSE server are in use", maxSessions),
	}
	s.life, s.stop = context.WithCancelCause(context.Background())
	return s
}

// Close ends every session.
func (s *Server) Close() { s.stop(sessions.Ended("the upstream was stopped or replaced")) }

// Send implements upstream.Upstream.
func (s *Server) Send(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	if req.Modern || req.Method() == wire.MethodInitialize {
		return s.initialize(ctx, req)
	}
	if req.Session == nil {
		return nil, sessions.Required()
	}
	e, count := s.enter(req)
	if e == nil {
		return nil, errUnknownSession()
	}
	if req.Verb == http.MethodDelete {
		e.end(sessions.Ended("the client deleted it"))
		return &upstream.Reply{Status: http.StatusNoContent}, nil
	}
	reply, err := e.Send(ctx, req)
	if err != nil {
		s.leave(e, count)
		return nil, err
	}
	reply.OnClose(func() { s.leave(e, count) })
	return reply, nil
}

// initialize opens a session. A modern request, which only a probe sends here, is
// refused once the server has shown that it is there.
func (s *Server) initialize(ctx context.Context, req *upstream.Request) (reply *upstream.Reply, err error) {
	e, err := s.admit(req.Caller.Owner())
	if err != nil {
		return nil, err
	}
	if err = e.open(ctx, s.target, req); err != nil {
		reply, err = replyFor(req, err)
	} else if req.Modern {
		reply = upstream.AnsweredModern(wire.NewError(req.Message.ID, wire.CodeMethodNotFound, "this server speaks only the legacy protocol", nil))
	} else {
		reply, err = upstream.Ask(ctx, e.session, req)
	}
	if err != nil || reply.Message.Error != nil {
		e.end(sessions.Ended("its initialize failed"))
		return reply, err
	}
	s.leave(e, &e.Calls)
	reply.Session = &upstream.Session{ID: e.id}
	return reply, nil
}

// admit makes a session that is in use, if need be in place of another.
func (s *Server) admit(owner string) (e *entry, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	victim, err := sessions.Victim(s.bound, maps.Values(s.sessions), owner)
	if err != nil {
		return nil, err
	}
	if victim != nil {
		victim.end(sessions.Ended("another client needed its place"))
		delete(s.sessions, victim.id)
	}
	e = &entry{id: rand.Text(), session: newSession(s.life, &s.opts), Usage: sessions.Usage{Owner: owner, Calls: 1}}
	e.Watch(&s.mu, func() time.Duration { return s.opts.IdleTimeout }, func() { e.end(sessions.Ended("it was idle")) })
	s.sessions[e.id] = e
	context.AfterFunc(e.life, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		e.Unwatch()
		delete(s.sessions, e.id)
	})
	return e, nil
}

// enter returns a live session, or nil, and the count that includes req until leave.
func (s *Server) enter(req *upstream.Request) (e *entry, count *int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e = s.sessions[req.Session.ID]
	if e == nil || e.life.Err() != nil {
		return nil, nil
	}
	count = e.CountOf(req)
	e.Add(count, +1)
	return e, count
}

func (s *Server) leave(e *entry, count *int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.Add(count, -1)
}

func errUnknownSession() error {
	return wire.ReasonUnknownSession.Refuse("this session has ended, with its stream: send initialize again").BeforeSending()
}
