package bridge

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"mcp-gateway/internal/peer/cause"
	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
	"mcp-gateway/upstream/bridge/internal/held"
)

// probePatience is how long requests wait for an HTTP server's era before they
// go on untranslated. A process is waited for, since it may be slow to start.
const probePatience = 10 * time.Second

// eras are those that a server speaks. With neither, that is not known.
type eras struct{ modern, legacy bool }

func (e eras) onlyModern() bool { return e.modern && !e.legacy }
func (e eras) onlyLegacy() bool { return e.legacy && !e.modern }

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
	given := eras{modern: b.opts.Era == "modern", legacy: b.opts.Era == "legacy"}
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
	case e.modern:
		return "both"
	case e.legacy || d.servedLegacy.Load():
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
		found := d.ask(ctx, discover)
		d.mu.Lock()
		defer d.mu.Unlock()
		if found != (eras{}) {
			was := d.found.Swap(&finding{found, time.Now()})
			if d.stale.Store(false); was.eras != found {
				d.bridge.opts.Log.Info("era detected", "era", d.String())
			}
		}
		d.probe = nil
		close(p.done)
	}()
	return p
}

// ask concludes nothing from a failure, nor from a refusal of the sender.
func (d *detector) ask(ctx context.Context, discover *upstream.Request) eras {
	found, got500 := d.discover(ctx, discover)
	if !got500 || !d.servesInitialize(ctx, discover) {
		return found
	}
	// The server works, so a second 500 is no passing fault: it is how it refuses a method.
	if found, got500 = d.discover(ctx, discover); got500 {
		return eras{legacy: true}
	}
	return found
}

func (d *detector) discover(ctx context.Context, req *upstream.Request) (found eras, got500 bool) {
	reply, err := d.bridge.pass(ctx, req)
	if err != nil {
		return eras{}, cause.MayBeUnknownMethod(nil, err)
	}
	defer reply.Close()
	return erasIn(reply), cause.MayBeUnknownMethod(reply, nil)
}

// erasIn reads a reply to server/discover.
func erasIn(reply *upstream.Reply) eras {
	answer, err := reply.Answer()
	if err != nil || upstream.IsGuarded(reply.Status) || reply.Status == http.StatusRequestTimeout || reply.Status >= http.StatusInternalServerError {
		return eras{}
	}
	versions := answer.Result.Get("supportedVersions").Or(answer.Error.Get("data", "supported"))
	switch code := answer.ErrorCode(); {
	case code == wire.CodeHeaderMismatch, code == wire.CodeMissingCapability:
		return eras{modern: true}
	case answer.Error != nil && (code != wire.CodeUnsupportedVersion || versions == nil):
		return eras{legacy: true}
	case versions == nil: // a server that accepts any method needs no translation
		return eras{modern: true, legacy: true}
	}
	modern := slices.Contains(versions.Strings(), wire.ModernVersion)
	return eras{modern, !modern || slices.ContainsFunc(versions.Strings(), wire.IsLegacyVersion)}
}

// servesInitialize opens a legacy session as the caller of discover, and ends it again.
func (d *detector) servesInitialize(ctx context.Context, discover *upstream.Request) bool {
	req := discover.Clone()
	req.Modern = false
	req.Header.Del(wire.HeaderVersion)
	req = req.Derive(wire.MethodInitialize, upstream.InitializeParams(wire.EmptyObject()))
	reply, err := upstream.Ask(ctx, upstream.Func(d.bridge.pass), req)
	if err != nil {
		return false
	}
	if reply.Session != nil {
		end := req.Clone()
		end.Verb, end.Message, end.Session = http.MethodDelete, nil, reply.Session
		ctx, cancel := context.WithTimeout(ctx, probePatience)
		defer cancel()
		if ended, err := d.bridge.pass(ctx, end); err == nil {
			ended.Close()
		}
	}
	return reply.Status == http.StatusOK && reply.Message.Result != nil
}
