package wire

import (
	"bytes"
	"io"
	"net"
)

// UncountedBytes is the size up to which a call's copy of something counts as part of the
// call's fixed cost, which limits.in_flight bounds.
const UncountedBytes = 4 << 10

// Buffer collects bytes whose number is not known beforehand. A slice that grows by append
// copies itself at each step, and allocates five times its final size. A Buffer adds chunks.
type Buffer struct {
	full [][]byte
	last []byte
	size int
}

// Write never fails.
func (b *Buffer) Write(p []byte) (int, error) {
	const maxChunk = 1 << 20
	fits := min(len(p), cap(b.last)-len(b.last))
	b.last = append(b.last, p[:fits]...)
	if rest := p[fits:]; len(rest) > 0 {
		if b.last != nil {
			b.full = append(b.full, b.last)
		}
		b.last = append(make([]byte, 0, max(len(rest), min(b.size/4, maxChunk))), rest...)
	}
	b.size += len(p)
	return len(p), nil
}

func (b *Buffer) add(pieces ...[]byte) {
	for _, piece := range pieces {
		_, _ = b.Write(piece)
	}
}

// Len returns the number of bytes written.
func (b *Buffer) Len() int { return b.size }

// Take empties the buffer, and returns its bytes in one slice, or nil if there were none.
func (b *Buffer) Take() []byte {
	joined := b.last
	if b.full != nil {
		joined = bytes.Join(append(b.full, b.last), nil)
	}
	*b = Buffer{}
	return joined
}

// Reader empties the buffer into a reader, which lets go of each chunk once it is read.
func (b *Buffer) Reader() io.Reader {
	chunks := net.Buffers(append(b.full, b.last))
	*b = Buffer{}
	return &chunks
}
