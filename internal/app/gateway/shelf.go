package gateway

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"sync"
)

// shelf keeps one kind of part for as long as something holds it, so that a
// reload finds again whatever it did not change.
type shelf[T any] struct {
	mu    sync.Mutex
	parts map[string]*part[T]
}

type part[T any] struct {
	value   T
	holders int
	own     holder
}

// holder is what an assembly or a part has to let go of in the end.
type holder struct{ releases []func() }

func (h *holder) onRelease(f func()) { h.releases = append(h.releases, f) }

// release goes from last to first, so that a part ends before what it stands on.
func (h *holder) release() {
	for _, f := range slices.Backward(h.releases) {
		f()
	}
	h.releases = nil
}

// take returns the part with this key, and builds it if there is none. Only one
// goroutine takes at a time, but any may release.
func (s *shelf[T]) take(h *holder, key string, build func(own *holder) (T, error)) (value T, err error) {
	p := s.find(key)
	if p == nil {
		p = &part[T]{holders: 1}
		if p.value, err = build(&p.own); err != nil {
			p.own.release()
			return value, err
		}
		s.mu.Lock()
		s.parts[key] = p
		s.mu.Unlock()
	}
	h.onRelease(func() {
		if s.drop(key) {
			p.own.release()
		}
	})
	return p.value, nil
}

func (s *shelf[T]) find(key string) *part[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.parts == nil {
		s.parts = map[string]*part[T]{}
	}
	p := s.parts[key]
	if p != nil {
		p.holders++
	}
	return p
}

func (s *shelf[T]) drop(key string) (last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.parts[key]
	if p.holders--; p.holders == 0 {
		delete(s.parts, key)
	}
	return p.holders == 0
}

// fingerprint is the same for equal settings, and holds none of their secrets.
func fingerprint(settings ...any) string {
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(settings); err != nil {
		panic(err) // settings are plain data, so this is a mistake in the code
	}
	return hex.EncodeToString(hash.Sum(nil))
}
