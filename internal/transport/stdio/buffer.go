package stdio

import (
	"bytes"
	"slices"

	"mcp-gateway/internal/wire"
)

const (
	blockBytes = 64 << 10
	// edgeBytes is how much is kept of each end of a text that is skipped.
	edgeBytes = 256
)

// Buffer collects a message on the budget, in blocks, so that nothing is copied as it grows.
// Past the limit, or when the budget is spent, it keeps only the two ends. Its first block is
// never refused, so a small answer always arrives.
type Buffer struct {
	limit int
	lease wire.Lease

	size       int
	blocks     [][]byte
	skipping   bool
	head, tail []byte // while skipping
}

// NewBuffer makes a buffer for up to limit bytes. Its owner must Reset it in the end.
func NewBuffer(limit int, budget *wire.Budget) *Buffer {
	return &Buffer{limit: limit, lease: wire.Lease{Budget: budget}}
}

// Len returns the bytes written, whether or not they are kept.
func (b *Buffer) Len() int { return b.size }

// Write never fails.
func (b *Buffer) Write(p []byte) (int, error) {
	b.size += len(p)
	if !b.skipping && b.size <= blockBytes {
		b.lease.Force(len(p))
	} else if !b.skipping && b.size <= b.limit && b.lease.Grow(len(p)) != nil {
		b.skip()
	}
	if !b.skipping && b.size > b.limit {
		b.skip()
	}
	if b.skipping {
		b.keepEdges(p)
	} else {
		b.keep(p)
	}
	return len(p), nil
}

func (b *Buffer) keep(p []byte) {
	if last := len(b.blocks) - 1; last >= 0 {
		fits := min(len(p), cap(b.blocks[last])-len(b.blocks[last]))
		b.blocks[last], p = append(b.blocks[last], p[:fits]...), p[fits:]
	}
	if len(p) > 0 {
		b.blocks = append(b.blocks, append(make([]byte, 0, max(len(p), min(b.size, blockBytes))), p...))
	}
}

func (b *Buffer) skip() {
	for _, block := range b.blocks {
		b.keepEdges(block)
	}
	b.skipping, b.blocks = true, nil
	b.lease.Release()
}

func (b *Buffer) keepEdges(p []byte) {
	b.head = append(b.head, p[:min(len(p), edgeBytes-len(b.head))]...)
	b.tail = slices.Concat(b.tail, p[max(0, len(p)-edgeBytes):])
	b.tail = b.tail[max(0, len(b.tail)-edgeBytes):]
}

// Skipped returns nil while the buffer holds all that was written.
func (b *Buffer) Skipped() *OversizeError {
	if !b.skipping {
		return nil
	}
	return oversize(b.head, b.tail, b.size <= b.limit)
}

// Bytes returns the text in one piece, which the buffer will not change.
func (b *Buffer) Bytes() []byte {
	if len(b.blocks) != 1 {
		b.blocks = [][]byte{bytes.Join(b.blocks, nil)}
	}
	return b.blocks[0]
}

// Reset empties the buffer, and gives its bytes back to the budget.
func (b *Buffer) Reset() {
	b.lease.Release()
	clear(b.blocks)
	*b = Buffer{limit: b.limit, lease: b.lease, blocks: b.blocks[:0]}
}
