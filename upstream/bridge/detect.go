package bridge

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"mcp-gateway/internal/peer/era"
	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
	"mcp-gateway/upstream/bridge/internal/held"
)

// probePatience is how long requests wait for an HTTP server's era before they
// go on untranslated. A process is waited for, since it may be slow to start.
const probePatience = 10 * time.Second

type eras era.Set

func (e eras) onlyModern() bool { return e.Modern && !e.Legacy }
func (e eras) onlyLegacy() bool { return e.Legacy && !e.Modern }

// detector finds out a server's eras with server/discover, and again when a
// reply casts doubt on them.
type detector struct {
	bridge *Bridge
	fixed  bool
	found  atomic.Pointer[finding]
	stale  atomic.Bool
	// servedLegacy is all that is known of a process that has met only legacy clients.
	servedLegacy atomic.Bool

	mu        sync.Mutex
	probe     *probe
	allowance *rate.Limiter // of probes that callers can cause once an era is known
}

type finding struct {
	eras

	at time.Time
}

type probe struct {
	began time.Time
	done  chan struct{}
}

func newDetector(b *Bridge) *detector {
	given := eras{Modern: b.opts.Era == "modern", Legacy: b.opts.Era == "legacy"}
	d := &detector{bridge: b, fixed: given != eras{}, allowance: rate.NewLimiter(1, 4)}
	d.found.Store(&finding{eras: given})
	d.stale.Store(!d.fixed)
	return d
}

func (d *detector) last() eras { return d.found.Load().eras }

func (d *detector) String() string {
	switch e := d.last(); {
	case e.onlyModern():
		return "modern"
	case e.Modern:
		return "both"
	case e.Legacy || d.servedLegacy.Load():
		return "legacy"
	}
	return "unknown"
}

// suspect has the next request probe again.
func (d *detector) suspect() { d.stale.Store(!d.fixed) }

// doubt is detect for a caller whose request, begun at since, was refused oddly.
func (d *detector) doubt(ctx context.Context, req *upstream.Request, since time.Time) eras {
	if d.found.Load().at.Before(since) {
		d.suspect()
	}
	return d.detect(ctx, req)
}

// detect probes on behalf of req's caller, if it has to.
func (d *detector) detect(ctx context.Context, req *upstream.Request) eras {
	if !d.stale.Load() {
		return d.last()
	}
	p := d.join(ctx, req)
	if p == nil {
		return d.last()
	}
	if !d.bridge.opts.Stdio {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, p.began.Add(probePatience))
		defer cancel()
	}
	select {
	case <-p.done:
	case <-ctx.Done():
	}
	return d.last()
}

// join returns the probe under way, or begins one if it may.
func (d *detector) join(ctx context.Context, req *upstream.Request) *probe {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.probe != nil || !d.stale.Load() || d.last() != (eras{}) && !d.allowance.Allow() {
		return d.probe
	}
	p, asker := &probe{began: time.Now(), done: make(chan struct{})}, req.Clone()
	asker.Modern, asker.Session, asker.Target = true, nil, ""
	discover := asker.Derive(wire.MethodDiscover, nil)
	d.probe = p
	go func() {
		ctx, cancel := held.Detach(ctx, d.bridge.ctx)
		defer cancel(nil)
		found, err := (&era.Prober{Server: upstream.Func(d.bridge.pass)}).Detect(ctx, discover)
		d.mu.Lock()
		defer d.mu.Unlock()
		if err == nil {
			was := d.found.Swap(&finding{eras(found), time.Now()})
			if d.stale.Store(false); was.eras != eras(found) {
				d.bridge.opts.Log.Info("era detected", "era", d.String())
			}
		}
		d.probe = nil
		close(p.done)
	}()
	return p
}
