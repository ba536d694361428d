package mux

import (
	"context"
	"errors"
	"sync"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

const (
	// backlogBytes is how far a reader may fall behind.
	backlogBytes = 8 << 20
	// messageOverhead is about what a held message costs besides its text.
	messageOverhead = 512
)

var (
	errSilent   = errors.New("no message yet")
	errDetached = errors.New("the reader has gone")
)

// mailbox passes messages from the connection's reader, which must never wait,
// to one caller, who may be slow.
type mailbox struct {
	changed chan struct{}

	mu      sync.Mutex
	queue   []*wire.Message
	backlog int
	lease   wire.Lease
	err     error // follows the queue
}

func newMailbox(limits wire.Limits) *mailbox {
	return &mailbox{changed: make(chan struct{}, 1), lease: wire.Lease{Budget: limits.Budget}}
}

// put queues a message, or says why it cannot. A response passes the backlog's bound.
func (b *mailbox) put(m *wire.Message) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return b.err
	}
	if b.backlog > backlogBytes && m.Kind != wire.Response {
		return wire.ReasonOverloaded.Refuse("the client reads too slowly: it is over %d bytes behind the server", backlogBytes)
	}
	if err := b.lease.Grow(len(m.Raw)); err != nil {
		return err
	}
	b.queue = append(b.queue, m)
	b.backlog += len(m.Raw) + messageOverhead
	b.signal()
	return nil
}

// putOrEnd is put for a message whose loss the reader must learn of.
func (b *mailbox) putOrEnd(m *wire.Message) {
	if err := b.put(m); err != nil {
		b.end(err)
	}
}

// end has the reader get err after what is queued.
func (b *mailbox) end(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err == nil {
		b.err = err
		b.signal()
	}
}

// discard ends the mailbox from the reader's side, and returns what was unread.
func (b *mailbox) discard() []*wire.Message {
	b.mu.Lock()
	defer b.mu.Unlock()
	unread := b.queue
	b.queue, b.err = nil, errDetached
	b.lease.Release()
	return unread
}

func (b *mailbox) signal() {
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

// next waits for a message. It gives up with errSilent when patience fires.
func (b *mailbox) next(ctx context.Context, patience <-chan time.Time) (*wire.Message, error) {
	for {
		if m, err := b.take(); m != nil || err != nil {
			return m, err
		}
		select {
		case <-b.changed:
		case <-patience:
			return nil, errSilent
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (b *mailbox) take() (*wire.Message, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) == 0 {
		return nil, b.err
	}
	m := b.queue[0]
	b.queue[0], b.queue = nil, b.queue[1:]
	b.backlog -= len(m.Raw) + messageOverhead
	if len(b.queue) == 0 {
		b.lease.Release()
	}
	return m, nil
}

// stream gives the messages as events, each after edit.
func (b *mailbox) stream(ctx context.Context, edit func(*wire.Message) *wire.Message) upstream.StreamFunc {
	return func() (wire.Event, error) {
		m, err := b.next(ctx, nil)
		if err != nil {
			return wire.Event{}, err
		}
		return wire.MessageEvent(edit(m)), nil
	}
}
