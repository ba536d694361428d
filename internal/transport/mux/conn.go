// Package mux makes a server that speaks JSON-RPC on one byte stream behave like
// a Streamable HTTP server. Each call gets an id and a reply of its own.
//
// A connection serves either any number of modern callers or, from the
// initialize on, one legacy session.
package mux

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"mcp-gateway/internal/transport/stdio"
	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// maxCancellations bounds those that wait for a server that is not reading.
const maxCancellations = 1024

// Options describe the stream.
type Options struct {
	Framing stdio.Framing
	// KeepAlive is how long a call's status waits for its first message.
	KeepAlive time.Duration
	Limits    wire.Limits
	Log       *slog.Logger
	// OnText gets each line that is not a message.
	OnText func(line []byte)
}

// Conn is one stream to a server.
type Conn struct {
	opts Options
	// outgoing has no buffer, so that a caller who gives up has sent nothing.
	outgoing      chan []byte
	cancellations chan []byte
	broken        chan struct{}
	closed        chan struct{}
	listeners     listeners

	mu     sync.Mutex
	cause  error // why it was closed
	calls  map[int64]*call
	lastID int64
	// framing and frameSession follow what the server writes.
	framing      stdio.Framing
	frameSession string
	// strayUntil is how long a call that was abandoned may still be logging.
	strayUntil time.Time
	session    *session // nil until an initialize
}

// New starts to read from r. The caller closes r and w after the connection.
func New(r io.Reader, w io.Writer, opts Options) *Conn {
	c := &Conn{
		opts: opts, framing: opts.Framing, calls: map[int64]*call{},
		outgoing: make(chan []byte), cancellations: make(chan []byte, maxCancellations),
		broken: make(chan struct{}), closed: make(chan struct{}),
	}
	c.listeners = listeners{conn: c, turn: make(chan struct{}, 1), all: map[*listener]bool{}}
	go c.read(stdio.NewReader(r, opts.Framing, opts.Limits.MessageBytes))
	go c.write(bufio.NewWriter(w))
	return c
}

// Send implements upstream.Upstream, but for DELETE: a session ends with its connection.
func (c *Conn) Send(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	switch {
	case !req.Modern:
		return c.sendLegacy(ctx, req)
	case req.Method() == wire.MethodListen:
		return c.listeners.add(ctx, req)
	case req.IsCall():
		return c.exchange(ctx, req)
	}
	return c.tell(ctx, req.Message.Raw, req.Header)
}

// Broken is closed when the server's output has ended, and all of it has been
// delivered. Calls wait on for Close, whose caller knows the reason.
func (c *Conn) Broken() <-chan struct{} { return c.broken }

// IsFramed reports whether messages travel with Content-Length headers.
func (c *Conn) IsFramed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.framing == stdio.Frames
}

// Close fails every call with cause. It is called once.
func (c *Conn) Close(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cause = cause
	close(c.closed)
	for _, call := range c.calls {
		call.inbox.End(cause)
	}
	clear(c.calls)
	if c.session != nil {
		c.session.endStream(io.EOF)
		c.session.held.Discard()
	}
}

// tell sends a message that gets no answer.
func (c *Conn) tell(ctx context.Context, message wire.Value, header http.Header) (*upstream.Reply, error) {
	if err := c.post(ctx, message, header); err != nil {
		return nil, err
	}
	return upstream.Accepted(), nil
}

func (c *Conn) post(ctx context.Context, message wire.Value, header http.Header) error {
	select {
	case c.outgoing <- c.encode(message, header):
		return nil
	case <-c.closed:
		return c.cause
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *Conn) encode(message wire.Value, header http.Header) []byte {
	c.mu.Lock()
	framing, session := c.framing, c.frameSession
	c.mu.Unlock()
	if framing == stdio.Frames {
		return stdio.Frame(message, header, session)
	}
	return stdio.Line(message)
}

// cancel tells the server to drop a call, and never waits.
func (c *Conn) cancel(id int64, reason string) {
	select {
	case c.cancellations <- c.encode(wire.NewCancellation(wire.Int(id), reason).Raw, nil):
	default:
		c.opts.Limits.Budget.Drop()
	}
}

// write leaves errors to the reading side, which sees the same stream end.
func (c *Conn) write(w *bufio.Writer) {
	for {
		for range len(c.cancellations) {
			_, _ = w.Write(<-c.cancellations)
		}
		var message []byte
		select {
		case message = <-c.outgoing:
		default:
			_ = w.Flush()
			select {
			case message = <-c.cancellations:
			case message = <-c.outgoing:
			case <-c.closed:
				return
			}
		}
		_, _ = w.Write(message)
	}
}

func (c *Conn) read(r *stdio.Reader) {
	defer close(c.broken)
	lines := joiner{limit: c.opts.Limits.MessageBytes, onText: c.opts.OnText}
	defer lines.flush()
	for {
		m, err := r.Next()
		if oversize, ok := errors.AsType[*stdio.OversizeError](err); ok {
			c.skipped(oversize)
			continue
		}
		if err != nil {
			return
		}
		for _, m := range lines.add(m) {
			c.receive(r, m)
		}
	}
}
