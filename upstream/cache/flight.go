package cache

import (
	"context"
	"sync"
	"time"
)

// maxWait is how long a request waits for another's fetch before it makes its own.
const maxWait = 10 * time.Second

// flight is a fetch that other requests wait for. It hands them nothing: they
// look in the store again, and so get only what the store's rules allow.
type flight struct {
	done chan struct{}
	// abandoned means that the fetch's own client left, so another should take over.
	abandoned bool
}

// join returns the flight under k. If there was none, the caller leads a new
// one, and gets the function that ends it.
func (s *Store) join(ctx context.Context, k key) (f *flight, finish func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f = s.flights[k]; f != nil {
		return f, nil
	}
	f = &flight{done: make(chan struct{})}
	s.flights[k] = f
	return f, sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.flights, k)
		f.abandoned = ctx.Err() != nil
		close(f.done)
	})
}

// wait reports whether the flight's own client left before it had an answer.
func (f *flight) wait(ctx context.Context) (abandoned bool, err error) {
	select {
	case <-f.done:
		return f.abandoned, nil
	case <-time.After(maxWait):
		return false, nil
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
}
