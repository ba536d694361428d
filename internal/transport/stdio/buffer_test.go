package stdio

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"mcp-gateway/internal/wire"
)

func TestBufferKeepsAllOrTheEdgesAndGivesItsBytesBack(t *testing.T) {
	const limit, room = 300 << 10, 200 << 10
	source := rand.NewChaCha8([32]byte{1})
	random, budget := rand.New(source), new(wire.Budget)
	budget.SetLimit(room)
	b := NewBuffer(limit, budget)
	for range 100 {
		text := make([]byte, 1+random.IntN(400<<10))
		_, _ = source.Read(text)
		for rest, most := text, 1<<(6+random.IntN(12)); len(rest) > 0; {
			n, _ := b.Write(rest[:min(len(rest), 1+random.IntN(most))])
			rest = rest[n:]
		}
		switch skipped := b.Skipped(); {
		case len(text) <= room:
			if skipped != nil || !bytes.Equal(b.Bytes(), text) {
				t.Fatalf("%d bytes were not kept", len(text))
			}
		case skipped == nil, skipped.OverBudget != (len(text) <= limit), !bytes.Equal(b.head, text[:edgeBytes]), !bytes.Equal(b.tail, text[len(text)-edgeBytes:]):
			t.Fatalf("%d bytes gave %+v", len(text), skipped)
		}
		b.Reset()
	}
}
