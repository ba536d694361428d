package mux

import (
	"context"
	"errors"
	"io"
	"time"

	"mcp-gateway/internal/base/queue"
	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

const (
	// strayTime is how long a server is taken to need to drop a cancelled call.
	strayTime = 5 * time.Second
	// backlogBytes is how far a caller may fall behind, since the connection's reader waits for no one.
	backlogBytes = 8 << 20
)

// call is a request that the server has yet to answer.
type call struct {
	// id is the request's id, and its progress token, as the server sees them.
	id      int64
	request *wire.Message // as the caller sent it
	derived bool
	inbox   *queue.Queue
	// detached means that the caller has gone, and the server works on. Conn.mu guards it.
	detached bool
}

// isHandshake reports whether the call can be neither streamed nor cancelled.
func (k *call) isHandshake() bool {
	return k.request.Method == wire.MethodInitialize || k.request.Method == wire.MethodDiscover
}

func (k *call) wantsLogs() bool { return k.request.Meta.Get(wire.MetaLogLevel) != nil }

// restore gives a message of the server's the caller's own id or progress token.
func (k *call) restore(m *wire.Message) *wire.Message {
	switch {
	case m.Kind == wire.Response:
		return m.With(k.request.ID, "id")
	case m.Method == wire.NotifyProgress && k.owns(m.Params.Get(wire.MetaProgressToken)):
		return m.With(k.request.ProgressToken, "params", wire.MetaProgressToken)
	}
	return m
}

func (k *call) owns(token wire.Value) bool {
	return !k.request.ProgressToken.IsNothing() && callID(token) == k.id
}

// callID returns the id of the call that a server names, or 0, which no call has.
func callID(echoed wire.Value) int64 {
	id, _ := echoed.EchoedInt()
	return id
}

// begin sends a request under an id of the connection's own.
func (c *Conn) begin(ctx context.Context, req *upstream.Request) (*call, error) {
	k := &call{request: req.Message, derived: req.Derived, inbox: c.newQueue()}
	if err := c.register(k); err != nil {
		return nil, err
	}
	id := wire.Int(k.id)
	message := k.request.Raw.With(id, "id")
	if !k.request.ProgressToken.IsNothing() {
		message = message.With(id, "params", "_meta", wire.MetaProgressToken)
	}
	if err := c.post(ctx, message, req.Header); err != nil {
		c.forget(k)
		return nil, err
	}
	return k, nil
}

func (c *Conn) register(k *call) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cause != nil {
		return c.cause
	}
	c.lastID++
	k.id = c.lastID
	c.calls[k.id] = k
	if c.session != nil && k.carriesOthers() {
		c.session.flushTo(k.inbox)
	}
	return nil
}

// exchange sends a call, and holds its status until the first message: an error
// that comes at once decides the status, and needs no stream.
func (c *Conn) exchange(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	k, err := c.begin(ctx, req)
	if err != nil {
		return nil, err
	}
	var patience <-chan time.Time
	if !k.isHandshake() {
		timer := time.NewTimer(c.opts.KeepAlive)
		defer timer.Stop()
		patience = timer.C
	}
	first, err := k.inbox.Next(ctx, patience)
	switch {
	case err == nil && first.Kind == wire.Response && req.Modern:
		return upstream.AnsweredModern(k.restore(first)), nil
	case err == nil && first.Kind == wire.Response:
		return upstream.Answered(k.restore(first)), nil
	case err != nil && !errors.Is(err, queue.ErrSilent):
		c.leave(ctx, k)
		return nil, err
	}
	rest := events(ctx, k.inbox, k.restore)
	reply := upstream.Streamed(func() (wire.Event, error) {
		if m := first; m != nil {
			first = nil
			return wire.MessageEvent(k.restore(m)), nil
		}
		return rest()
	})
	reply.OnClose(func() { c.leave(ctx, k) })
	return reply, nil
}

// leave ends a caller's part in a call. A modern caller's going cancels the
// call. A legacy caller's does not, so the call stays known for a cancellation to name.
func (c *Conn) leave(ctx context.Context, k *call) {
	if !wire.HasReason(context.Cause(ctx), wire.ReasonUpstreamTimeout) && c.detach(k) {
		return
	}
	if c.forget(k) && !k.isHandshake() {
		c.cancel(k.id, "the caller has gone")
	}
}

// forget drops a call, and reports whether it was still unanswered.
func (c *Conn) forget(k *call) (unanswered bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	unanswered = c.calls[k.id] != nil
	delete(c.calls, k.id)
	if unanswered && k.wantsLogs() {
		c.strayUntil = time.Now().Add(strayTime)
	}
	c.reroute(k.inbox.Discard())
	return unanswered
}

// finish gives a call its response. The caller holds c.mu.
func (c *Conn) finish(k *call, response *wire.Message) {
	delete(c.calls, k.id)
	k.inbox.PutOrEnd(response)
	k.inbox.End(io.EOF)
	if c.session != nil {
		c.session.keepToken(k, response)
	}
}

func (c *Conn) newQueue() *queue.Queue { return queue.New(backlogBytes, c.opts.Limits.Budget) }

// events gives a queue's messages as events, each after edit.
func events(ctx context.Context, q *queue.Queue, edit func(*wire.Message) *wire.Message) upstream.StreamFunc {
	return func() (wire.Event, error) {
		m, err := q.Next(ctx, nil)
		if err != nil {
			return wire.Event{}, err
		}
		return wire.MessageEvent(edit(m)), nil
	}
}
