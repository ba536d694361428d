// Package bridge lets a client of either era use a server of either era. Where
// the two share one, bytes pass through untouched.
//
// It is two wrappers, and a detector that chooses between them: toModern serves
// legacy clients from a modern server, and toLegacy serves modern clients from a
// legacy one. A legacy call that is routed away from its session's upstream goes
// through toModern, and then through toLegacy if it has to.
package bridge

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"mcp-gateway/internal/base/seal"
	"mcp-gateway/internal/peer/catalog"
	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// Options describe the upstream behind a bridge.
type Options struct {
	// Name is the upstream's, as sessions know it.
	Name string
	// Era is modern or legacy. With any other value it is detected.
	Era string
	// Stdio says that a process serves one era, and that its requests name no call.
	Stdio bool
	// ShareByUser gives all of a subject's clients one session.
	ShareByUser bool
	Store       *Store
	Log         *slog.Logger
}

// Bridge stands before one upstream. It needs a Use before it serves.
type Bridge struct {
	opts     Options
	ctx      context.Context //nolint:containedctx // sessions and subscriptions outlive requests
	stop     context.CancelFunc
	wiring   atomic.Pointer[wiring]
	detector *detector
	toModern toModern
	toLegacy toLegacy

	// asksRoots means that the server has asked some client for its roots.
	asksRoots atomic.Bool
	// preview is set while the server is slow to start, and slowProbe from a slow
	// probe until the session that takes over its process.
	preview   atomic.Pointer[preview]
	slowProbe atomic.Bool
}

type wiring struct {
	server upstream.Upstream
	tools  *catalog.Catalog
	keys   *seal.Keys
}

// New makes a bridge, which holds sessions until Close.
func New(opts Options) *Bridge {
	b := &Bridge{opts: opts}
	b.ctx, b.stop = context.WithCancel(context.Background())
	b.detector, b.toModern, b.toLegacy = newDetector(b), toModern{b}, toLegacy{b}
	return b
}

// Use sets what lies behind the bridge. A reload may call it again, and the
// sessions go on. keys seal the state of parked calls.
func (b *Bridge) Use(server upstream.Upstream, tools *catalog.Catalog, keys *seal.Keys) {
	b.wiring.Store(&wiring{server, tools, keys})
}

// Close ends the sessions that the bridge holds on its server.
func (b *Bridge) Close() {
	b.stop()
	b.opts.Store.sessions.remove(func(key sessionKey) bool { return key.bridge == b })
}

// Era returns modern, legacy, both or unknown.
func (b *Bridge) Era() string { return b.detector.String() }

// Send implements upstream.Upstream.
func (b *Bridge) Send(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	switch session, shared := req.Session, b.opts.ShareByUser; {
	case req.Modern && isAboutPresence(req):
		return b.opts.Store.attend(ctx, req)
	case req.Modern:
		return b.sendModern(ctx, req)
	case req.Method() == wire.MethodInitialize && shared:
		return b.toModern.initialize(ctx, req)
	case req.Method() == wire.MethodInitialize:
		return b.initialize(ctx, req)
	case session == nil && (shared || b.detector.last().onlyModern()):
		return b.toModern.Send(ctx, req)
	case session == nil:
		return b.passLegacy(ctx, req)
	case session.Translated || session.Upstream != b.opts.Name:
		return b.toModern.Send(ctx, req)
	case session.Client != nil:
		return b.toModern.visit(ctx, req, b.toModern.host)
	}
	return b.passLegacy(ctx, req)
}

func (b *Bridge) pass(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	return b.wiring.Load().server.Send(ctx, req)
}

// sendModern tries a second time if the server turns out to have changed its era
// or forgotten its session, provided that the call cannot have run.
func (b *Bridge) sendModern(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	send := func(assumed eras) (*upstream.Reply, error) {
		if assumed.onlyLegacy() {
			return b.toLegacy.Send(ctx, req)
		}
		return b.pass(ctx, req)
	}
	began := time.Now()
	assumed := b.detector.detect(ctx, req)
	if time.Since(began) > slowStart {
		b.slowProbe.Store(true)
	}
	reply, err := send(assumed)
	lost := errors.Is(err, errSessionLost)
	if !lost && !errors.Is(err, errNoHandshake) && !refusesModern(reply) {
		return reply, err
	}
	found := b.detector.doubt(ctx, req, began)
	if !lost && found.onlyLegacy() == assumed.onlyLegacy() || !wire.IsRead(req.Method()) && !isUnrun(reply, err) {
		return reply, err
	}
	if reply != nil {
		reply.Close()
	}
	return send(found)
}

// initialize asks a process nothing beforehand: one that has answered
// server/discover may refuse initialize, and the answer to this tells as much.
func (b *Bridge) initialize(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	send := func(assumed eras) (*upstream.Reply, error) {
		if assumed.onlyModern() {
			return b.toModern.initialize(ctx, req)
		}
		return b.pass(ctx, req)
	}
	began := time.Now()
	assumed := b.detector.last()
	if !b.opts.Stdio {
		assumed = b.detector.detect(ctx, req)
	}
	reply, err := send(assumed)
	if err == nil && b.opts.Stdio && reply.Events != nil {
		if reply.Message, err = reply.Answer(); err != nil {
			reply.Close()
			return nil, err
		}
		reply.Events = nil
	}
	if err != nil || upstream.IsGuarded(reply.Status) {
		return reply, err
	}
	if reply.Message == nil || reply.Message.Error == nil {
		b.detector.servedLegacy.Store(!assumed.onlyModern())
		return reply, nil
	}
	found := b.detector.doubt(ctx, req, began)
	if found.onlyModern() == assumed.onlyModern() {
		return reply, nil
	}
	reply.Close()
	return send(found)
}

// passLegacy ends the session of a client whose server has become modern, so
// that it begins again.
func (b *Bridge) passLegacy(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	began := time.Now()
	reply, err := b.pass(ctx, req)
	if wire.HasReason(err, wire.ReasonUnknownSession) && !b.opts.Stdio {
		b.detector.suspect()
	}
	if err == nil && reply.Status == http.StatusOK && req.Method() == wire.MethodListTools {
		return withLegacySchemas(reply)
	}
	if err != nil || reply.Status != http.StatusBadRequest || !b.detector.doubt(ctx, req, began).onlyModern() {
		return reply, err
	}
	if req.Session == nil && !wire.IsRead(req.Method()) && !isUnrun(reply, nil) {
		return reply, nil
	}
	reply.Close()
	if req.Session == nil {
		return b.toModern.Send(ctx, req)
	}
	return nil, wire.ReasonUnknownSession.Refuse("the server no longer speaks this session's protocol: send initialize again")
}

// refusesModern reports whether a reply is a refusal that no modern server would give.
func refusesModern(reply *upstream.Reply) bool {
	if reply == nil || reply.Message == nil || reply.Status < http.StatusBadRequest {
		return false
	}
	switch code := reply.Message.ErrorCode(); reply.Status {
	case http.StatusBadRequest:
		return code != wire.CodeInvalidParams && code != wire.CodeHeaderMismatch && code != wire.CodeMissingCapability
	case http.StatusNotFound:
		return code != wire.CodeMethodNotFound
	}
	return reply.Status == http.StatusMethodNotAllowed
}

// isUnrun reports whether a failure proves that the call did not run.
func isUnrun(reply *upstream.Reply, err error) bool {
	if err != nil {
		return wire.AsRefusal(err).Unsent || wire.HasReason(err, wire.ReasonUnknownSession)
	}
	if reply.Message == nil {
		return false
	}
	code := reply.Message.ErrorCode()
	return code == wire.CodeHeaderMismatch || code == wire.CodeUnsupportedVersion
}
