package child

import (
	"context"
	"crypto/rand"
	"net/http"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// session is a process that counts against MaxProcesses, from its start until it
// is gone. Server.mu guards it.
type session struct {
	instance *instance
	// id is empty until the server has accepted an initialize.
	id string
	// inner is the session that a server on HTTP opened itself, or nil.
	inner *upstream.Session
	// owner is the subject whose client opened it.
	owner string
	// streamed means that its client has had a GET stream, so that it is gone if it has none.
	streamed bool
	// A spare has refused a handshake, and can take another.
	spare          bool
	calls, streams int
	lastUsed       time.Time
	idle           *time.Timer
}

func (s *Server) initialize(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	req = req.Clone()
	req.Session = nil
	for {
		sn, wasSpare, err := s.admit(ctx, req.Caller.Owner())
		if err != nil {
			return nil, err
		}
		reply, err := sn.instance.greet(ctx, req)
		if _, died := sn.instance.failure(); err != nil && died && wasSpare {
			continue // of the probe, a moment after it had answered that
		}
		return s.settle(sn, reply, err)
	}
}

// settle opens the session, or frees its process.
func (s *Server) settle(sn *session, reply *upstream.Reply, err error) (*upstream.Reply, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.use(sn, &sn.calls, -1)
	if err == nil && reply.Message.Error == nil {
		sn.id, sn.inner = rand.Text(), reply.Session
		if s.sessions[sn] {
			s.byID[sn.id] = sn
		}
		s.inDoubt, s.backoff = false, backoff{}
		reply.Session = &upstream.Session{ID: sn.id}
		return reply, nil
	}
	if s.inDoubt {
		s.era, s.inDoubt = auto, false
	}
	if err != nil {
		s.backoff.fail(sn.instance)
		sn.instance.stop(ended("its initialize failed"))
		return nil, err
	}
	if sn.spare = sn.instance.speaksHTTP(); !sn.spare {
		sn.instance.stop(ended("the server refused its initialize"))
	}
	reply.Session = nil
	return reply, nil
}

func (s *Server) sendInSession(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	sn, leave := s.enter(req)
	if sn == nil {
		return nil, wire.ReasonUnknownSession.Refuse("this session has ended, with its process: send initialize again").BeforeSending()
	}
	if req.Verb == http.MethodDelete {
		sn.instance.stop(ended("the client deleted it"))
		leave()
		return &upstream.Reply{Status: http.StatusNoContent}, nil
	}
	inner := *req
	inner.Session = sn.inner
	reply, err := sn.instance.send(ctx, &inner)
	if err != nil {
		if wire.HasReason(err, wire.ReasonUnknownSession) {
			sn.instance.stop(ended("the server no longer knows it"))
		}
		leave()
		return nil, err
	}
	if req.Verb == http.MethodGet && reply.Events != nil && req.Header[wire.HeaderLastEvent] == nil {
		s.mu.Lock()
		sn.streamed = true
		s.mu.Unlock()
	}
	reply.Session = nil
	reply.OnClose(leave)
	return reply, nil
}

// enter finds a request's session, which is in use until leave is called.
func (s *Server) enter(req *upstream.Request) (sn *session, leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sn = s.byID[req.Session.ID]; sn == nil || !sn.instance.isAlive() {
		return nil, nil
	}
	count := &sn.calls
	if req.Verb == http.MethodGet {
		count = &sn.streams
	}
	s.use(sn, count, +1)
	return sn, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.use(sn, count, -1)
	}
}

// use changes one of a session's counts, and restarts its idle time.
func (s *Server) use(sn *session, count *int, change int) {
	*count += change
	sn.lastUsed = time.Now()
	if s.sessions[sn] {
		limit, _ := s.silenceLimit(sn)
		sn.idle.Reset(limit)
	}
}

// isAbandoned reports whether the client seems to have left. Few send DELETE.
func (sn *session) isAbandoned() bool { return sn.streamed && sn.calls+sn.streams == 0 }

// silenceLimit returns how long the session may go unused, and the setting that says so.
func (s *Server) silenceLimit(sn *session) (limit time.Duration, setting string) {
	if sn.isAbandoned() && s.opts.Linger < s.opts.IdleTimeout {
		return s.opts.Linger, "sessions.linger"
	}
	return s.opts.IdleTimeout, "sessions.idle_timeout"
}

// ended is the error for a call that was in flight when its session ended. It is
// not "unknown session", which would say that the call is safe to send again.
func ended(why string) error {
	return wire.ReasonUpstreamFailed.Refuse("the session has ended: %s", why)
}
