package bridge

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// question is a legacy server's request, on its way to a modern client.
type question struct {
	key     string // in inputRequests
	message *wire.Message
	target  string
	// carrier is the call that takes it to the client, or nil until one can.
	carrier *call
	// tied means that it came on its own call's stream, and ends with that call.
	tied bool
	// asked means that the client has been given it.
	asked bool
}

// position is how far a legacy stream has been read, for resuming it.
type position struct {
	lastEvent string
	retry     time.Duration
}

// read dispatches a stream's messages up to a response, which it returns.
func (s *session) read(reply *upstream.Reply, from *call, at *position) (*wire.Message, error) {
	for {
		event, err := reply.Events.Next()
		if err != nil {
			return nil, err
		}
		if id := event.Field("id"); id != "" {
			at.lastEvent = id
		}
		if ms, err := strconv.ParseUint(event.Field("retry"), 10, 32); err == nil {
			at.retry = time.Duration(ms) * time.Millisecond
		}
		switch {
		case event.Is(wire.Response) && from != nil:
			return event.Message, nil
		case event.Is(wire.Request), event.Is(wire.Notification):
			s.dispatch(event.Message, from, reply.Target)
		}
	}
}

// watch keeps the session's GET stream open, and calls settled after each attempt.
func (s *session) watch(settled func()) {
	defer settled()
	var at position
	var pause backoff
	for worked := false; ; {
		reply, err := s.key.bridge.pass(s.ctx, s.get(at.lastEvent))
		switch {
		case err == nil && reply.Events != nil:
			settled()
			worked = true
			_, _ = s.read(reply, nil, &at)
			reply.Close()
		case s.ctx.Err() != nil:
			return
		case !worked && (wire.HasReason(err, wire.ReasonUnknownSession) || err == nil && reply.Status < http.StatusInternalServerError):
			s.mute.Store(true) // 405 by the specification, but servers without a GET route say 404 or 400
			closeIfAny(reply)
			return
		case wire.HasReason(err, wire.ReasonUnknownSession), err == nil && reply.Status == http.StatusBadRequest,
			worked && err != nil && wire.AsRefusal(err).Unsent:
			closeIfAny(reply)
			s.lose()
			return
		default:
			closeIfAny(reply)
		}
		if settled(); !sleep(s.ctx, at.retry) || !pause.wait(s.ctx) {
			return
		}
	}
}

func closeIfAny(reply *upstream.Reply) {
	if reply != nil {
		reply.Close()
	}
}

// dispatch finds the place for a server's request or notification. from is the
// call on whose stream it came, if any.
func (s *session) dispatch(m *wire.Message, from *call, target string) {
	if m.Kind == wire.Request {
		if refusal := s.enqueue(m, from, target); refusal != nil {
			s.post(s.ctx, refusal, target)
		}
		return
	}
	if allLists().Admits(m) || m.Method == wire.NotifyResourceUpdated {
		s.broadcast(m)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch m.Method {
	case wire.NotifyCancelled:
		s.withdraw(m.Params.Get("requestId"))
	case wire.NotifyProgress:
		token := m.Params.Get(wire.MetaProgressToken)
		if c := s.newest(func(c *call) bool { return sameID(c.id, token) }); c != nil {
			c.notes.put(m)
		}
	case "notifications/elicitation/complete": // the modern client finds out by retrying
	default:
		if from == nil && m.Method == wire.NotifyLog {
			from = s.newest(func(c *call) bool { return c.attached })
		}
		if from != nil {
			from.notes.put(m)
		}
	}
}

// newest needs s.mu.
func (s *session) newest(fits func(*call) bool) *call {
	for _, c := range slices.Backward(s.calls) {
		if fits(c) {
			return c
		}
	}
	return nil
}

// enqueue returns the answer to a request that the gateway answers itself.
func (s *session) enqueue(m *wire.Message, from *call, target string) *wire.Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	tied := from != nil && !s.key.bridge.opts.Stdio
	if m.Method == methodRoots && !tied { // on a call's own stream, they are input for that call alone
		s.key.bridge.asksRoots.Store(true)
	}
	// Where a user's clients share the session, each has capabilities of its own.
	asker := from
	if !tied && m.Method != methodRoots {
		asker = cmp.Or(s.newest(func(c *call) bool { return c.offers(m.Method) }), s.newest(func(c *call) bool { return c.takesInput }))
	} else if !tied {
		asker = nil
	}
	switch capability := capabilityFor(m.Method); {
	case m.Method == wire.MethodPing:
		return wire.NewResult(m.ID, wire.EmptyObject())
	case m.Method == methodRoots && s.roots != nil && !tied:
		return wire.NewResult(m.ID, s.roots)
	case capability == "" || s.offered.Get(capability) == nil || asker != nil && asker.takesInput && !asker.offers(m.Method):
		return wire.NewError(m.ID, wire.CodeMethodNotFound, "the client does not offer this method", nil)
	case tied && !from.takesInput:
		return wire.NewError(m.ID, wire.CodeInvalidRequest, "this client gives input only during tools/call, prompts/get and resources/read", nil)
	case len(s.questions) == maxQuestions:
		return wire.NewError(m.ID, wire.CodeInternalError, "too many requests are waiting for the client", nil)
	}
	q := &question{key: capabilityFor(m.Method) + "-" + string(s.newID()), message: m, target: target, tied: tied}
	if tied {
		q.carrier = from
		from.notes.ring()
	}
	s.questions = append(s.questions, q)
	s.assign()
	return nil
}

// assign gives the questions that name no call to the newest one whose client is
// there. It needs s.mu.
func (s *session) assign() {
	for _, q := range s.questions {
		if q.carrier != nil {
			continue
		}
		if q.carrier = s.newest(func(c *call) bool { return c.offers(q.message.Method) && c.attached && c.outcome == nil }); q.carrier != nil {
			q.carrier.notes.ring()
		}
	}
}

// withdraw needs s.mu.
func (s *session) withdraw(id wire.Value) {
	s.questions = slices.DeleteFunc(s.questions, func(q *question) bool {
		withdrawn := sameID(q.message.ID, id)
		s.rootsOwed = s.rootsOwed || withdrawn && q.message.Method == methodRoots && !q.tied
		return withdrawn
	})
}

// takeQuestions removes and returns those that are chosen. It needs s.mu.
func (s *session) takeQuestions(chosen func(*question) bool) (taken []*question) {
	s.questions = slices.DeleteFunc(s.questions, func(q *question) bool {
		if !chosen(q) {
			return false
		}
		taken = append(taken, q)
		return true
	})
	return taken
}
