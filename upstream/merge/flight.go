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
	if s.member.isWithheld(req) {
		return s.withheldOutcome(req)
	}
	mem, key := s.member.memory, s.flightKey(req)
	mem.mu.Lock()
	f := mem.flights[key]
	if f == nil || req.Fresh {
		f = s.startFlight(ctx, req, key)
	}
	f.users++
	mem.mu.Unlock()

	select {
	case <-f.done:
		if f.err == nil {
			return outcome{listing: f.listing, release: func() { mem.leave(f) }}
		}
		mem.leave(f)
		return f.outcome
	case <-ctx.Done():
		mem.leave(f)
		return outcome{err: context.Cause(ctx)}
	}
}

// startFlight needs memory.mu. The flight outlives the request that began it, if others have joined.
func (s source) startFlight(ctx context.Context, req *upstream.Request, key slotKey) *flight {
	mem := s.member.memory
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	f := &flight{key: key, cancel: cancel, done: make(chan struct{})}
	mem.flights[key] = f
	asker := req.Derive(s.kind.list().Method, nil) // req may be large, and is counted only until it ends
	go func() {
		f.outcome = s.fetchInTime(ctx, asker)
		mem.mu.Lock()
		mem.forget(f)
		mem.mu.Unlock()
		close(f.done)
		if <-ctx.Done(); f.err == nil {
			f.release()
		}
	}()
	return f
}

// leave ends the flight with its last user.
func (mem *memory) leave(f *flight) {
	mem.mu.Lock()
	defer mem.mu.Unlock()
	if f.users--; f.users == 0 {
		mem.forget(f)
		f.cancel()
	}
}

// forget keeps further requests from joining f. It needs mem.mu.
func (mem *memory) forget(f *flight) {
	if mem.flights[f.key] == f {
		delete(mem.flights, f.key)
	}
}

// flightKey covers whatever a member's answer may depend on, since the answer may be private:
// the caller, the headers, and what selects a session on a legacy server. It also covers the
// member's activity, so that no client that has seen a change gets a list from before it.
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
