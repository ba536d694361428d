package remote

import (
	"context"
	"io"
	"time"

	"mcp-gateway/internal/wire"
)

const (
	// drainTimeout is how long an answered stream has to end, so that its
	// connection can serve again.
	drainTimeout = 50 * time.Millisecond
	// inflaterBytes is about what a decompressor keeps.
	inflaterBytes = 48 << 10
)

// replyBody reports the context's cause for a read that the context ended, and counts
// the buffers beneath it.
type replyBody struct {
	ctx    context.Context //nolint:containedctx // the reply is read after Send returns
	source io.ReadCloser
	conn   connection
	lease  wire.Lease
	read   int
	// window is how much the server may send into the gateway's memory while no one reads.
	window int
}

func newReplyBody(ctx context.Context, response *response, budget *wire.Budget) *replyBody {
	b := &replyBody{ctx: ctx, source: response.Body, conn: response.connection, lease: wire.Lease{Budget: budget}}
	if response.ProtoMajor == 2 {
		b.window = windowBytes
	}
	if _, compressed := response.Body.(*decompressed); compressed {
		b.lease.Force(inflaterBytes)
	}
	return b
}

func (b *replyBody) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	if b.read += n; err != nil && b.ctx.Err() != nil {
		err = context.Cause(b.ctx)
	}
	return n, err
}

func (b *replyBody) countWindow() error {
	if b.window == 0 {
		return nil
	}
	return b.lease.Grow(b.window)
}

func (b *replyBody) close() {
	b.lease.Release()
	_ = b.source.Close()
}

type eventStream struct {
	body   *replyBody
	reader *wire.EventReader
	// answered means that the call has had its own response.
	answered bool
	// paused means that the window is counted, as it is from one event until the next is asked for.
	paused bool
}

func (s *eventStream) Next() (wire.Event, error) {
	if s.paused {
		s.body.lease.Shrink(s.body.window)
	}
	event, err := s.reader.Next()
	s.paused = false
	// A client's socket takes the first bytes without a pause, so a short stream fills no window.
	if err == nil && !event.Is(wire.Response) && s.body.read > heldBytes {
		if err := s.body.countWindow(); err != nil {
			return wire.Event{}, err
		}
		s.paused = true
	}
	return event, err
}

func (s *eventStream) close() {
	s.reader.Release()
	if s.answered {
		s.body.conn.keep()
		drain(s.body.source)
	}
	s.body.close()
}

// drain closes a body that holds nothing of use, after a moment for it to end.
func drain(body io.ReadCloser) {
	giveUp := time.AfterFunc(drainTimeout, func() { _ = body.Close() })
	_, _ = io.CopyN(io.Discard, body, heldBytes)
	giveUp.Stop()
	_ = body.Close()
}
