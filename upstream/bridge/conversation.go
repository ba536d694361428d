package bridge

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// maxCalls bounds one conversation's calls, which may outlive their requests.
const maxCalls = 1024

// errCancelled is the cause for a call that the client has cancelled. The front
// door ends such a call's stream without an answer, as the specification asks.
var errCancelled = fmt.Errorf("the client cancelled the call: %w", context.Canceled)

// conversation is what one replica holds for one legacy client or one connect process.
type conversation struct {
	client *upstream.Handshake
	ctx    context.Context //nolint:containedctx // it spans the client's requests
	stop   context.CancelCauseFunc
	// outbox is for the GET stream.
	outbox *mailbox
	// settled means that the client's initialize or its GET stream came to this replica.
	settled atomic.Bool
	// feeding is held while a subscription changes, which takes a round trip.
	feeding  sync.Mutex
	presence presence
	// ending makes all who end the conversation wait until its sessions are gone.
	ending sync.Once

	mu        sync.Mutex
	level     wire.Value
	calls     map[*rounds]struct{}
	questions map[string]chan<- *wire.Message // by the id that the client was given
	feeds     map[string]*feed                // by upstream
	streams   int
}

func newConversation(client *upstream.Handshake) *conversation {
	c := &conversation{
		client: client, outbox: newMailbox(),
		calls: map[*rounds]struct{}{}, questions: map[string]chan<- *wire.Message{}, feeds: map[string]*feed{},
	}
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	return c
}

// conversation finds or begins the client's conversation on this replica.
func (s *Store) conversation(client *upstream.Handshake) (c *conversation, release func(), err error) {
	c, release, err = s.conversations.acquire(client.Conversation, func(*conversation) bool { return true }, func() *conversation {
		c := newConversation(client)
		c.presence.limits, c.presence.onGone = &s.limits, func() { s.endIfCostly(c) }
		return c
	})
	if err == nil && c.ctx.Err() != nil {
		release()
		return nil, nil, context.Cause(c.ctx)
	}
	return c, release, err
}

// end frees what is held for a client. The conversation stays until it has been
// idle, so that this replica refuses the session id meanwhile.
func (s *Store) end(c *conversation) {
	c.ending.Do(func() {
		c.close()
		for _, held := range s.sessions.find(c.owns) {
			held.finishPreview()
		}
		s.sessions.remove(c.owns)
	})
}

func (c *conversation) owns(key sessionKey) bool { return key.conversation == c }

func (c *conversation) close() {
	c.stop(wire.ReasonUnknownSession.Refuse("the session has ended: send initialize again"))
}

// rootsChanged tells the legacy servers that hold a session for this client.
func (s *Store) rootsChanged(ctx context.Context, c *conversation) {
	for _, held := range s.sessions.find(c.owns) {
		if held.isOpen() {
			held.announceRoots(ctx)
		}
	}
}

func (c *conversation) setLevel(m *wire.Message) (valid bool) {
	level := m.Params.Get("level")
	if severity(level) < 0 {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.level = wire.String(level.Str())
	return true
}

// begin notes a call, so that it can be cancelled, and returns its log level.
func (c *conversation) begin(call *rounds) (level wire.Value, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.calls) == maxCalls {
		return nil, wire.ReasonOverloaded.Refuse("this session has %d calls in flight already", maxCalls).WithHeader("Retry-After", "1")
	}
	c.calls[call] = struct{}{}
	return c.level, nil
}

func (c *conversation) finish(call *rounds) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.calls, call)
}

// cancel reports whether the notification names a call of this conversation.
func (c *conversation) cancel(notification *wire.Message) (found bool) {
	id := notification.Params.Get("requestId")
	c.mu.Lock()
	defer c.mu.Unlock()
	for call := range c.calls {
		if sameID(call.req.Message.ID, id) {
			call.cancel(errCancelled)
			found = true
		}
	}
	return found
}

func sameID(a, b wire.Value) bool {
	return string(a) == string(b) || a.IsString() && b.IsString() && a.Str() == b.Str()
}

// expect has the client's response with this id sent to answers, until forget.
func (c *conversation) expect(id string, answers chan<- *wire.Message) (forget func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.questions[id] = answers
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.questions, id)
	}
}

func (c *conversation) deliver(response *wire.Message) (*upstream.Reply, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	answers := c.questions[response.ID.Str()]
	if answers == nil {
		return nil, wire.ReasonInvalidState.Refuse("no call here waits for this response: it has ended, or it waits on another replica, " +
			"and the load balancer needs client affinity")
	}
	delete(c.questions, response.ID.Str())
	answers <- response // it has room for each of its questions
	return upstream.Accepted(), nil
}
