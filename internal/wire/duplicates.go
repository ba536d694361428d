package wire

import (
	"bytes"
	"hash/maphash"
	"slices"
)

// duplicateKey returns the offset just past a key that its object has had before, or 0.
// doc must be valid JSON.
//
// The decoder's own check keeps a map of the names, which for a wide object is ten times the
// size of its text. This keeps four bytes for each key of the objects that are still open: a
// hash, under a seed that the sender cannot know. Names are compared only where hashes repeat.
func duplicateKey(doc []byte) int {
	type object struct{ start, firstHash int }
	open, hashes, seed := make([]object, 0, 16), make([]uint32, 0, 64), maphash.MakeSeed()
	var lastString []byte
	for i := 0; i < len(doc); i++ {
		switch doc[i] {
		case '"':
			end := stringEnd(doc, i)
			lastString, i = doc[i:end], end-1
		case '{':
			open = append(open, object{i, len(hashes)})
		case ':':
			if len(hashes) == cap(hashes) && len(hashes) >= 1<<14 {
				// Growing step by step would allocate five times as much.
				more := min(bytes.Count(doc[i:], []byte{':'}), (len(doc)-i)/len(`"abc":0,`))
				hashes = append(make([]uint32, 0, len(hashes)+max(more, len(hashes)/4)), hashes...)
			}
			name, _ := unquote(lastString)
			hashes = append(hashes, uint32(maphash.Bytes(seed, name)))
		case '}':
			o := open[len(open)-1]
			if end := repeatedName(doc[o.start:i+1], hashes[o.firstHash:], seed); end > 0 {
				return o.start + end
			}
			open, hashes = open[:len(open)-1], hashes[:o.firstHash]
		}
	}
	return 0
}

// repeatedName is duplicateKey for the keys of one object. It overwrites their hashes.
func repeatedName(object Value, hashes []uint32, seed maphash.Seed) int {
	slices.Sort(hashes)
	repeated := hashes[:0]
	for i := 1; i < len(hashes); i++ {
		if hashes[i] == hashes[i-1] {
			repeated = append(repeated, hashes[i])
		}
	}
	// A batch bounds the names that are kept. One is enough for those that collide by chance.
	for size := max(1024, len(hashes)/64); len(repeated) > 0; repeated = repeated[min(size, len(repeated)):] {
		if end := compareNames(object, repeated[:min(size, len(repeated))], seed); end > 0 {
			return end
		}
	}
	return 0
}

func compareNames(object Value, sortedHashes []uint32, seed maphash.Seed) int {
	seen := map[string]bool{}
	for m := range object.walk {
		if _, suspect := slices.BinarySearch(sortedHashes, uint32(maphash.Bytes(seed, m.name))); suspect {
			if seen[string(m.name)] {
				return stringEnd(object, m.start)
			}
			seen[string(m.name)] = true
		}
	}
	return 0
}

// pointerAt returns the JSON pointer of the key that ends at offset.
func pointerAt(doc []byte, offset int) string {
	s := scan(doc)
	defer s.release()
	for s.err == nil && s.offset() < offset {
		s.enter()
	}
	return string(s.decoder.StackPointer())
}
