package wire

import (
	"errors"
	"io"
	"sync/atomic"
)

// Limits bound what is held of a server's reply.
type Limits struct {
	// MessageBytes bounds an event, a line of stdio and a reply that is edited.
	MessageBytes int
	Budget       *Budget
	// Slot is nil for the gateway's own requests.
	Slot *Slot
}

// TooLarge is the error for a server's message past MessageBytes.
func (l Limits) TooLarge() error {
	return ReasonUpstreamFailed.Refuse("the upstream sent a message over %d bytes (limits.message_bytes)", l.MessageBytes)
}

// Budget bounds the bytes that all requests hold together. Nil has no bound.
type Budget struct{ limit, used, dropped atomic.Int64 }

// Drop counts a message that was lost for want of room.
func (b *Budget) Drop() {
	if b != nil {
		b.dropped.Add(1)
	}
}

// Dropped returns the count of Drop.
func (b *Budget) Dropped() int64 { return b.dropped.Load() }

// SetLimit changes the bound. What is held already stays.
func (b *Budget) SetLimit(bytes int64) { b.limit.Store(bytes) }

// Lease is one holder's share of a Budget. It is not safe for concurrent use.
type Lease struct {
	Budget *Budget
	held   int64
}

// Grow takes n more bytes, or refuses at once.
func (l *Lease) Grow(n int) error {
	if l.Force(n); l.Budget == nil || l.Budget.used.Load() <= l.Budget.limit.Load() {
		return nil
	}
	l.Shrink(n)
	return ReasonOverloaded.Refuse("the gateway holds as many bytes as it may, %d (limits.buffered_bytes)", l.Budget.limit.Load()).
		WithHeader("Retry-After", "1")
}

// Force counts n bytes that are in memory already, and must not be lost.
func (l *Lease) Force(n int) {
	if l.held += int64(n); l.Budget != nil && n != 0 {
		l.Budget.used.Add(int64(n))
	}
}

// Shrink gives n bytes back.
func (l *Lease) Shrink(n int) { l.Force(-n) }

// Held returns the bytes taken.
func (l *Lease) Held() int { return int(l.held) }

// Release gives everything back. The lease may be used again.
func (l *Lease) Release() { l.Shrink(l.Held()) }

// ErrOverLimit is ReadAll's error for a reader that holds more than the limit.
var ErrOverLimit = errors.New("over the size limit")

// ReadAll reads r to its end, on the lease.
func (l *Lease) ReadAll(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(leasedReader{io.LimitReader(r, int64(limit)+1), l})
	if len(data) > limit {
		return nil, ErrOverLimit
	}
	return data, err
}

type leasedReader struct {
	source io.Reader
	lease  *Lease
}

func (r leasedReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	if refused := r.lease.Grow(n); refused != nil {
		return n, refused
	}
	return n, err
}
