package held

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mcp-gateway/internal/wire"
)

// Table holds values that end when they have been idle for too long or, if the
// table is full, when they have been idle the longest. A key may have several.
type Table[K comparable, V interface {
	comparable
	End()
}] struct {
	Limits *atomic.Pointer[Limits]

	mu sync.Mutex
	// groups have the most recently acquired entry last.
	groups map[K][]*entry[K, V]
	size   int
}

type entry[K, V comparable] struct {
	key       K
	value     V
	users     int
	idleSince time.Time
	expiry    *time.Timer
	unlinked  bool
}

// Acquire returns the key's most recently used value that fits, or else a new one.
// The value is not idle until release is called, once.
func (t *Table[K, V]) Acquire(key K, fits func(V) bool, create func() V) (value V, release func(), err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.promote(key, fits)
	if e == nil {
		if most := t.Limits.Load().Sessions; t.size >= most && !t.evict() {
			return value, nil, wire.ReasonOverloaded.Refuse("%d translated sessions are in use already (sessions.max)", most).WithHeader("Retry-After", "1")
		}
		if t.groups == nil {
			t.groups = map[K][]*entry[K, V]{}
		}
		e = &entry[K, V]{key: key, value: create()}
		t.groups[key] = append(t.groups[key], e)
		t.size++
	}
	if e.users++; e.expiry != nil {
		e.expiry.Stop()
	}
	return e.value, func() { t.release(e) }, nil
}

// promote needs t.mu.
func (t *Table[K, V]) promote(key K, fits func(V) bool) *entry[K, V] {
	group := t.groups[key]
	for i, e := range slices.Backward(group) {
		if fits(e.value) {
			copy(group[i:], group[i+1:])
			group[len(group)-1] = e
			return e
		}
	}
	return nil
}

func (t *Table[K, V]) release(e *entry[K, V]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.users--; e.users > 0 || e.unlinked {
		return
	}
	e.idleSince = time.Now()
	e.expiry = time.AfterFunc(t.Limits.Load().IdleTimeout, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if !e.unlinked && e.users == 0 {
			go t.unlink(e).End()
		}
	})
}

// evict needs t.mu.
func (t *Table[K, V]) evict() bool {
	idle := t.entries(func(e *entry[K, V]) bool { return e.users == 0 })
	if idle != nil {
		go t.unlink(slices.MinFunc(idle, func(a, b *entry[K, V]) int { return a.idleSince.Compare(b.idleSince) })).End()
	}
	return idle != nil
}

// entries needs t.mu.
func (t *Table[K, V]) entries(chosen func(*entry[K, V]) bool) (found []*entry[K, V]) {
	for _, group := range t.groups {
		for _, e := range group {
			if chosen(e) {
				found = append(found, e)
			}
		}
	}
	return found
}

// unlink needs t.mu.
func (t *Table[K, V]) unlink(e *entry[K, V]) V {
	if t.groups[e.key] = slices.DeleteFunc(t.groups[e.key], func(other *entry[K, V]) bool { return other == e }); len(t.groups[e.key]) == 0 {
		delete(t.groups, e.key)
	}
	if t.size, e.unlinked = t.size-1, true; e.expiry != nil {
		e.expiry.Stop()
	}
	return e.value
}

// Under returns the values of one key.
func (t *Table[K, V]) Under(key K) (values []V) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range t.groups[key] {
		values = append(values, e.value)
	}
	return values
}

// Find returns the values whose keys are chosen.
func (t *Table[K, V]) Find(chosen func(K) bool) (values []V) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range t.entries(func(e *entry[K, V]) bool { return chosen(e.key) }) {
		values = append(values, e.value)
	}
	return values
}

// Forget takes a value out without ending it.
func (t *Table[K, V]) Forget(key K, value V) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := slices.IndexFunc(t.groups[key], func(e *entry[K, V]) bool { return e.value == value }); i >= 0 {
		t.unlink(t.groups[key][i])
	}
}
