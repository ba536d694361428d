package child

import (
	"context"
	"time"

	"mcp-gateway/internal/transport/sessions"
	"mcp-gateway/internal/wire"
)

// admit returns a session with one call in flight, for an initialize. It first ends
// what the owner's earlier clients left and, at the bound, the session that is least
// in use, and waits until those are gone.
func (s *Server) admit(ctx context.Context, owner string) (sn *session, wasSpare bool, err error) {
	if err := s.awaitTurn(ctx); err != nil {
		return nil, false, err
	}
	for {
		s.mu.Lock()
		leaving := s.leftBehind(owner)
		if leaving == nil {
			if sn, wasSpare = s.vacancy(owner); sn == nil {
				leaving, err = s.evict()
			}
		}
		s.mu.Unlock()
		if leaving == nil {
			return sn, wasSpare, err
		}
		select {
		case <-leaving.gone:
		case <-ctx.Done():
			return nil, false, context.Cause(ctx)
		}
	}
}

// leftBehind stops the owner's abandoned sessions, and returns a process that is on
// its way out but may still hold a lock which the owner's next one needs.
func (s *Server) leftBehind(owner string) *instance {
	others := map[*instance]bool{}
	for sn := range s.sessions {
		if others[sn.instance] = sn.owner != owner && !sn.spare; sn.owner == owner && sn.isAbandoned() {
			sn.instance.stop(sessions.Ended("its client left, and the next one has come"))
		}
	}
	for in := range s.instances {
		if !in.isAlive() && !others[in] {
			return in
		}
	}
	return nil
}

func (s *Server) vacancy(owner string) (sn *session, wasSpare bool) {
	in := s.takeSpare(func(*instance) bool { return true })
	if wasSpare = in != nil; !wasSpare {
		if s.closed || len(s.sessions) >= s.opts.MaxProcesses {
			return nil, false
		}
		in = s.spawn()
	}
	sn = s.track(in)
	sn.owner = owner
	sn.Add(&sn.Calls, +1)
	return sn, wasSpare
}

// evict returns an instance that is on its way out.
func (s *Server) evict() (*instance, error) {
	if s.closed {
		return nil, errClosed().BeforeSending()
	}
	var idlest *session
	for sn := range s.sessions {
		if !sn.instance.isAlive() {
			return sn.instance, nil
		}
		if sn.Calls == 0 && (idlest == nil || sn.IsIdlerThan(&idlest.Usage)) {
			idlest = sn
		}
	}
	if idlest == nil {
		return nil, wire.ReasonOverloaded.Refuse("all %d processes of this server are busy (upstreams.%s.max_processes)", s.opts.MaxProcesses, s.opts.Name).
			WithHeader("Retry-After", "1").BeforeSending()
	}
	idlest.instance.stop(sessions.Ended("another needed its place (upstreams." + s.opts.Name + ".max_processes)"))
	return idlest.instance, nil
}

func (s *Server) track(in *instance) *session {
	sn := &session{instance: in}
	sn.Watch(&s.mu, func() time.Duration { return s.silenceLimit(sn) }, func() {
		limit, setting := s.silenceLimit(sn), "sessions.idle_timeout"
		if limit < s.opts.IdleTimeout {
			setting = "sessions.linger"
		}
		in.stop(sessions.Ended("it was idle for " + limit.String() + " (" + setting + ")"))
	})
	s.sessions[sn] = true
	return sn
}

func (s *Server) untrack(sn *session) {
	sn.Unwatch()
	delete(s.sessions, sn)
	delete(s.byID, sn.id)
}

func (s *Server) dropSessionOf(in *instance) {
	for sn := range s.sessions {
		if sn.instance == in {
			s.untrack(sn)
		}
	}
}

// keepSpare saves a process that has refused the probe for the next initialize.
func (s *Server) keepSpare(in *instance) {
	if in.isAlive() && len(s.sessions) < s.opts.MaxProcesses {
		s.track(in).spare = true
	} else {
		in.stop(sessions.Ended("there is no room for it"))
	}
}

// takeSpare returns a spare process that fits, or nil.
func (s *Server) takeSpare(fits func(*instance) bool) *instance {
	for sn := range s.sessions {
		if sn.spare && sn.instance.isAlive() && fits(sn.instance) {
			s.untrack(sn)
			return sn.instance
		}
	}
	return nil
}
