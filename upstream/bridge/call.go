package bridge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

const (
	// maxResumes bounds the attempts in a row that bring no new event of a broken stream.
	maxResumes = 5
	// gathering lets the questions that a server asks side by side share one round.
	gathering = 25 * time.Millisecond
)

// call is a modern client's call on a legacy server. It runs once, while the
// client's requests come and go: each is attached to it until it ends or is parked.
type call struct {
	session    *session
	id         wire.Value // on the server
	takesInput bool
	// offered are the capabilities of the client that made it.
	offered wire.Value
	ctx     context.Context //nolint:containedctx // it spans the client's requests
	cancel  context.CancelCauseFunc
	// notes are its notifications. Their bell also rings for a question or the outcome.
	notes *mailbox
	// start sends the request, and release lets go of the session.
	start, release func()
	// finished counts the ends of the request and of the client's interest. The second frees ctx.
	finished atomic.Int32
	// charged means that it has been parked before. It needs the lock of the store.
	charged bool

	// These need session.mu.
	attached bool
	head     head
	outcome  *outcome
}

type outcome struct {
	answer *wire.Message
	err    error
}

func (s *session) newCall(ctx context.Context, req *upstream.Request, release func()) *call {
	c := &call{session: s, id: s.newID(), takesInput: takesInput(req.Method()), offered: req.Message.Capabilities, notes: newMailbox(), release: release}
	c.ctx, c.cancel = s.key.bridge.detach(ctx)
	outbound := s.requestFor(baseOf(req), legacyMessage(req.Message, c.id))
	c.start = sync.OnceFunc(func() { go c.run(outbound) })

	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, c)
	return c
}

// offers reports whether the call can put a server's request to its client.
func (c *call) offers(method string) bool {
	return c.takesInput && c.offered.Get(capabilityFor(method)) != nil
}

// serve attaches req to the call, until the call ends or is parked.
func (c *call) serve(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	s := c.session
	if !s.verbose.Load() && req.Message.Meta.Get(wire.MetaLogLevel) != nil && s.welcome.Get("capabilities", "logging") != nil {
		// The session is shared by requests of any level, so it hears all, and each filters.
		err := s.ask(ctx, wire.MethodSetLevel, wire.Object{"level": wire.String("debug")})
		s.verbose.Store(err == nil || upstream.IsUnsupported(err))
	}
	s.mu.Lock()
	c.attached = true
	s.assign()
	s.mu.Unlock()

	a := &attachment{call: c, req: req}
	next := func() (*wire.Message, error) { return a.next(ctx) }
	first, err := next()
	if err != nil {
		a.close()
		return nil, err
	}
	s.mu.Lock()
	reply := c.head.reply(first, next, upstream.AnsweredModern)
	s.mu.Unlock()
	reply.OnClose(a.close)
	return reply, nil
}

// attachment is one request's view of a call.
type attachment struct {
	*call

	req    *upstream.Request
	parked bool
}

// next returns a notification, input_required, or the answer.
func (a *attachment) next(ctx context.Context) (*wire.Message, error) {
	for gathered := false; ; {
		note, ended, requests := a.poll(gathered)
		switch {
		case note != nil:
			if note = a.adapt(note); note != nil {
				return note, nil
			}
			continue
		case ended != nil && ended.err != nil:
			return nil, ended.err
		case ended != nil:
			return modernAnswer(ended.answer, a.req.Message, a.session.welcome.Get("serverInfo")), nil
		case len(requests) > 0 && gathered:
			return a.park(requests)
		case len(requests) > 0:
			if gathered = sleep(ctx, gathering); gathered {
				continue
			}
			return nil, context.Cause(ctx)
		}
		// Only now, so that a server that has asked for roots has them before the call.
		a.start()
		select {
		case <-a.notes.wake:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// poll detaches a call that is about to be parked, so that later questions find another carrier.
func (c *call) poll(parking bool) (note *wire.Message, ended *outcome, requests wire.Object) {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	if note = c.notes.take(); note != nil || c.outcome != nil {
		return note, c.outcome, nil
	}
	requests = wire.Object{}
	for _, q := range c.session.questions {
		if q.carrier == c {
			requests[q.key], q.asked = inputRequest(q.message.Method, q.message.Params), q.asked || parking
		}
	}
	c.attached = len(requests) == 0 || !parking
	return nil, nil, requests
}

// adapt returns nil for a notification that this request did not ask for.
func (a *attachment) adapt(note *wire.Message) *wire.Message {
	switch m := a.req.Message; note.Method {
	case wire.NotifyProgress:
		if m.ProgressToken == nil {
			return nil
		}
		return note.With(m.ProgressToken, "params", wire.MetaProgressToken)
	case wire.NotifyLog:
		if least := severity(m.Meta.Get(wire.MetaLogLevel)); least < 0 || severity(note.Params.Get("level")) < least {
			return nil
		}
	}
	return note
}

func (a *attachment) close() {
	if !a.parked {
		a.end("the client has gone")
	}
}

// end cancels the call if it still runs, and refuses or passes on its questions.
func (c *call) end(reason string) {
	s := c.session
	s.mu.Lock()
	s.calls = slices.DeleteFunc(s.calls, func(other *call) bool { return other == c })
	running := c.outcome == nil
	// What the client has seen, or what is likely this call's own, must not surface in another.
	refused := s.takeQuestions(func(q *question) bool {
		return q.carrier == c && (q.tied || q.asked || running && q.message.Method != methodRoots)
	})
	for _, q := range s.questions {
		if q.carrier == c {
			q.carrier = nil
		}
	}
	s.assign()
	target := c.head.target
	s.mu.Unlock()

	if !running && refused == nil {
		c.finish()
		c.release()
		return
	}
	go func() {
		defer c.release()
		defer c.cancel(nil)
		if running {
			s.post(c.ctx, wire.NewCancellation(c.id, reason), target)
		}
		for _, q := range refused {
			s.post(c.ctx, wire.NewError(q.message.ID, wire.CodeInternalError, reason, nil), q.target)
		}
	}()
}

// finish does not cut off an answered stream that is about to end, whose connection can serve again.
func (c *call) finish() {
	if c.finished.Add(1) == 2 {
		c.cancel(nil)
	}
}

func (c *call) run(req *upstream.Request) {
	defer c.finish()
	s := c.session
	reply, err := s.key.bridge.pass(c.ctx, req)
	var answer *wire.Message
	if err != nil {
		err = s.judge(err)
	} else {
		answer, err = c.receive(reply, req.Method())
		// The next call finds the connection free if the answer waits for the stream's
		// end, which is worth it unless the server is slow to end it.
		if s.keepsStreams.Load() {
			defer s.closeReply(reply)
		} else {
			s.closeReply(reply)
		}
	}
	if wire.HasReason(err, wire.ReasonUpstreamTimeout) {
		defer s.post(c.ctx, wire.NewCancellation(c.id, "no answer in time"), "")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.outcome = &outcome{answer, err}
	c.notes.ring()
}

func (s *session) closeReply(reply *upstream.Reply) {
	const prompt = 20 * time.Millisecond
	began := time.Now()
	reply.Close()
	s.keepsStreams.Store(time.Since(began) > prompt)
}

func (c *call) receive(reply *upstream.Reply, method string) (*wire.Message, error) {
	s := c.session
	s.mu.Lock()
	c.head = headOf(reply)
	s.mu.Unlock()
	if reply.Events != nil {
		return c.follow(reply)
	}
	answer, err := reply.Answer()
	if err != nil || reply.Status != http.StatusBadRequest {
		return answer, err
	}
	// Many servers say 400 for a session that they have forgotten, and so does one
	// that has become modern. Others say it for a method that they lack.
	refused, _ := errors.AsType[*upstream.ServerError](s.ask(c.ctx, wire.MethodPing, nil))
	if s.ctx.Err() == nil && (refused == nil || refused.Status != http.StatusBadRequest) {
		if !wire.IsKnownMethod(method) && answer.ErrorCode() == wire.OwnCode(http.StatusBadRequest) {
			answer = answer.With(wire.Int(wire.CodeMethodNotFound), "error", "code")
		}
		return answer, nil
	}
	s.lose()
	lost := wire.ReasonUpstreamFailed.Refuse("the upstream refused the gateway's session, and the next call will open another").
		Because(fmt.Errorf("%w: %w", errSessionLost, &upstream.ServerError{Status: reply.Status, Answer: answer}))
	lost.Unsent = isUnrun(reply, nil)
	return nil, lost
}

// follow reads the call's stream, and resumes it where a server breaks it off.
func (c *call) follow(reply *upstream.Reply) (*wire.Message, error) {
	s := c.session
	var at position
	var pause backoff
	answer, err := s.read(reply, c, &at)
	for failures := 0; err != nil && at.lastEvent != "" && failures < maxResumes; failures++ {
		if _, refused := errors.AsType[*wire.Refusal](err); refused || !sleep(c.ctx, at.retry) || !pause.wait(c.ctx) {
			break
		}
		before, get := at.lastEvent, s.get(at.lastEvent)
		get.Target = reply.Target
		rest, getErr := s.key.bridge.pass(c.ctx, get)
		if getErr == nil && rest.Events != nil {
			answer, err = s.read(rest, c, &at)
		}
		if closeIfAny(rest); at.lastEvent != before {
			failures, pause = -1, backoff{}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil, upstream.Unanswered()
	}
	return answer, err
}
