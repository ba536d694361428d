// Package refresh keeps a value that is fetched from a server: one fetch at a
// time, and off the request path once there is a value to serve.
package refresh

import (
	"context"
	"sync"
	"time"
)

const (
	// retryAfter is how long a failed fetch is remembered.
	retryAfter = time.Second
	// renewEvery throttles the fetches that callers can force.
	renewEvery = 2 * time.Second
	// fetchTimeout bounds a fetch, which outlives the caller that began it.
	fetchTimeout = 2 * time.Minute
)

// Fetch gets a value, and says how long it stays fresh.
type Fetch[T any] func(ctx context.Context) (value T, lifetime time.Duration, err error)

// Value is a fetched value. The zero Value is empty and ready for use.
type Value[T any] struct {
	mu      sync.Mutex
	value   T
	fetched time.Time // when the fetch of value began; zero without a value
	err     error     // of the last fetch
	due     time.Time // when to fetch again
	renewed time.Time // when a caller last forced a fetch
	flight  *flight
}

type flight struct {
	began    time.Time
	done     chan struct{}
	outdated bool // what it fetches changed meanwhile
}

// Get returns the value, even a stale one, and has a stale one fetched again.
// Without a value it waits, until patience has passed since the fetch began, so
// that a server that hangs delays only the first callers.
func (v *Value[T]) Get(ctx context.Context, patience time.Duration, fetch Fetch[T]) (T, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.flight == nil && time.Until(v.due) <= 0 {
		v.start(ctx, fetch)
	}
	if !v.fetched.IsZero() {
		return v.value, nil
	}
	return v.await(ctx, patience)
}

// Renew is Get for a caller with reason to doubt any value fetched before since.
// It waits for a newer one, unless a fetch was forced a moment ago.
func (v *Value[T]) Renew(ctx context.Context, patience time.Duration, since time.Time, fetch Fetch[T]) (T, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.fetched.Before(since) {
		return v.value, nil
	}
	if v.flight == nil && time.Since(v.renewed) >= renewEvery {
		v.renewed = time.Now()
		v.start(ctx, fetch)
	}
	return v.await(ctx, patience)
}

// RenewableIn returns how long it is until Renew gives a value fetched after since.
func (v *Value[T]) RenewableIn(since time.Time) time.Duration {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.fetched.Before(since) {
		return 0
	}
	return time.Until(v.renewed.Add(renewEvery))
}

// Peek returns the value, if there is one, and fetches nothing.
func (v *Value[T]) Peek() (value T, ok bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.value, !v.fetched.IsZero()
}

// Expire has the next Get fetch again, and lets the next Renew through.
func (v *Value[T]) Expire() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.due, v.renewed = time.Time{}, time.Time{}
	if v.flight != nil {
		v.flight.outdated = true
	}
}

func (v *Value[T]) start(ctx context.Context, fetch Fetch[T]) {
	f := &flight{began: time.Now(), done: make(chan struct{})}
	v.flight = f
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
	go func() {
		defer cancel()
		value, lifetime, err := fetch(ctx)
		v.mu.Lock()
		defer v.mu.Unlock()
		v.err, v.flight, v.due = err, nil, time.Now().Add(retryAfter)
		if err == nil {
			v.value, v.fetched = value, f.began
			if !f.outdated {
				v.due = time.Now().Add(lifetime)
			}
		}
		close(f.done)
	}()
}

// await waits for the fetch under way, if any. It lets go of the lock meanwhile.
func (v *Value[T]) await(ctx context.Context, patience time.Duration) (T, error) {
	f := v.flight
	if f == nil {
		return v.value, v.err
	}
	ctx, cancel := context.WithDeadline(ctx, f.began.Add(patience))
	defer cancel()
	v.mu.Unlock()
	select {
	case <-f.done:
	case <-ctx.Done():
	}
	v.mu.Lock()
	if v.flight == f {
		return v.value, context.Cause(ctx)
	}
	return v.value, v.err
}
