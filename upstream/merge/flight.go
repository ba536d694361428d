package merge

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// flight is one fetch from a source, and the requests that wait for it.
type flight struct {
	key    slotKey
	cancel context.CancelFunc
	// users counts the requests that wait for the outcome or hold it. memory.mu guards it.
	users int

	done chan struct{}
	outcome
}

type outcome struct {
	listing *listing
	release func() // nil with an error
	err     error
}

// fetch gets a listing within the member's timeout, and counts it until release is called.
// Requests that the member could not tell apart share one fetch.
func (s source) fetch(ctx context.Context, req *upstream.Request) outcome {
	y, key := s.member.memory, s.flightKey(req)
	y.mu.Lock()
	f := y.flights[key]
	if f == nil || req.Fresh {
		f = s.startFlight(ctx, req, key)
	}
	f.users++
	y.mu.Unlock()

	select {
	case <-f.done:
		if f.err == nil {
			return outcome{listing: f.listing, release: func() { y.leave(f) }}
		}
		y.leave(f)
		return f.outcome
	case <-ctx.Done():
		y.leave(f)
		return outcome{err: context.Cause(ctx)}
	}
}

// startFlight needs memory.mu. The flight outlives the request that began it, if others have joined.
func (s source) startFlight(ctx context.Context, req *upstream.Request, key slotKey) *flight {
	y := s.member.memory
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	f := &flight{key: key, cancel: cancel, done: make(chan struct{})}
	y.flights[key] = f
	asker := req.Derive(s.kind.list().Method, nil) // req may be large, and is counted only until it ends
	go func() {
		f.outcome = s.fetchInTime(ctx, asker)
		y.mu.Lock()
		y.forget(f)
		y.mu.Unlock()
		close(f.done)
		if <-ctx.Done(); f.err == nil {
			f.release()
		}
	}()
	return f
}

// leave ends the flight with its last user.
func (y *memory) leave(f *flight) {
	y.mu.Lock()
	defer y.mu.Unlock()
	if f.users--; f.users == 0 {
		y.forget(f)
		f.cancel()
	}
}

// forget keeps further requests from joining f. It needs y.mu.
func (y *memory) forget(f *flight) {
	if y.flights[f.key] == f {
		delete(y.flights, f.key)
	}
}

// flightKey covers whatever a member's answer may depend on, since the answer may be
// private: the caller, the headers, and what makes one client of a legacy server. It also
// covers the member's activity, so that no request gets a list from before a change that it knows of.
func (s source) flightKey(req *upstream.Request) slotKey {
	hash := sha256.New()
	fmt.Fprintf(hash, "%d %q %q %q %q %q", s.member.activity.Load(), req.Caller.Owner(), req.Caller.Token, req.Conversation,
		req.Endpoint, []byte(req.Message.Meta.Get(wire.MetaClientInfo)))
	for _, name := range slices.Sorted(maps.Keys(req.Header)) {
		if name != "Traceparent" && name != "Tracestate" {
			fmt.Fprintf(hash, " %q%q", name, req.Header[name])
		}
	}
	return keyFor(s, req, string(hash.Sum(nil)))
}
