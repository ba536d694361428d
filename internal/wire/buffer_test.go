package wire

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestABufferGivesBackWhatWasWritten(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random, text := rand.New(source), make([]byte, 5*mappedChunkBytes)
	_, _ = source.Read(text)
	var b Buffer
	for range 40 {
		want := text[:random.IntN(len(text))>>(4*random.IntN(5))]
		for rest := want; len(rest) > 0; {
			n, _ := b.Write(rest[:1+random.IntN(len(rest))>>(3*random.IntN(4))])
			rest = rest[n:]
		}
		head := make([]byte, random.IntN(len(want)+1)*random.IntN(2))
		if _, err := io.ReadFull(&b, head); err != nil || b.Len() != len(want)-len(head) {
			t.Fatalf("%d of %d bytes are left after %d were read: %v", b.Len(), len(want), len(head), err)
		}
		if got := slices.Concat(head, b.Take()); !bytes.Equal(got, want) || b.Len() != 0 {
			t.Fatalf("%d bytes came back as %d other ones", len(want), len(got))
		}
	}
}
