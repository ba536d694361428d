package merge

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
	"mcp-gateway/upstream/internal/fanin"
)

const (
	// A member that fails is tried again after a pause that doubles between these.
	minPause, maxPause = 250 * time.Millisecond, 4 * time.Second
	// idlePause is for a member that has nothing to tell, but may be upgraded.
	idlePause = time.Minute
)

// feed is one member's share of a client's listen stream.
type feed struct {
	member *member
	filter wire.Filter
	// opened gets, once and within the wait for a discovery, the resources that the
	// member has agreed to report on, or still may.
	opened  chan []string
	settled atomic.Bool
}

func newFeed(m *member, filter wire.Filter) *feed {
	return &feed{member: m, filter: filter, opened: make(chan []string, 1)}
}

// settle reports whether it was in time for the client's acknowledgement.
func (f *feed) settle(uris []string) (inTime bool) {
	if inTime = f.settled.CompareAndSwap(false, true); inTime {
		f.opened <- uris
	}
	return inTime
}

// run keeps the member's stream open for as long as the client's is.
func (f *feed) run(ctx context.Context, req *upstream.Request, stream *fanin.Stream) {
	defer time.AfterFunc(f.member.patience(discovery), func() { f.settle(f.filter.Resources) }).Stop()
	for pause := minPause; ; pause = min(2*pause, maxPause) {
		began := time.Now()
		switch idle := f.relay(ctx, req, stream); {
		case idle:
			pause = idlePause
		case time.Since(began) > maxPause:
			pause = minPause
		}
		if !sleep(ctx, jittered(pause)) {
			return
		}
	}
}

// relay serves one stream of the member's, and reports whether it declined to tell anything.
func (f *feed) relay(ctx context.Context, req *upstream.Request, stream *fanin.Stream) (idle bool) {
	source, err := fanin.Open(ctx, f.member.Upstream, req.Derive(wire.MethodListen, wire.Object{"notifications": f.filter.Value()}.Value()))
	if refused, ok := errors.AsType[*upstream.ServerError](err); ok && refused.Status < http.StatusTooManyRequests {
		f.settle(nil)
		return true
	}
	if err != nil {
		f.settle(f.filter.Resources)
		return false
	}
	agreed := f.filter.Intersect(wire.FilterOf(source.Acknowledgement))
	if !f.settle(agreed.Resources) {
		announce(stream, agreed) // the lists may have changed while nobody listened
	}
	_ = source.Drain(func(m *wire.Message) { // however it ends, it is opened again
		if f.filter.Admits(m) {
			stream.Notify(m)
		}
	})
	return agreed.IsEmpty()
}
