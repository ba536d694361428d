package proxy

import (
	"context"
	"net/http"
	"net/netip"
	"time"

	"mcp-gateway/internal/base/identity"
	"mcp-gateway/internal/policy"
	"mcp-gateway/internal/telemetry"
	"mcp-gateway/internal/wire"
	"mcp-gateway/origin"
	"mcp-gateway/upstream"
)

// exchange is the state of one request. The steps of the pipeline fill it in.
type exchange struct {
	telemetry.Record

	proxy    *Proxy
	settings *generation
	endpoint *endpoint
	listener origin.Listener
	r        *http.Request
	peer     netip.Addr
	ctx      context.Context //nolint:containedctx // it lives exactly as long as the request
	cancel   context.CancelCauseFunc

	admitted bool
	relayed  bool       // it has passed every check, so a failure is the upstream's
	lease    wire.Lease // holds the body
	request  upstream.Request
	call     policy.Call
	out      responder
	// lists is set for a listen or GET stream.
	lists *listWatch
}

// serve runs what comes before and after every kind of request.
func (x *exchange) serve(w http.ResponseWriter, path string, handle func(*exchange) error) {
	x.Record = telemetry.Record{Start: time.Now(), Verb: x.r.Method, Endpoint: path, Header: x.r.Header, Client: x.clientAddress()}
	x.ctx, x.cancel = context.WithCancelCause(x.r.Context())
	x.lease.Budget = &x.proxy.budget
	x.out = responder{x: x, w: w}
	defer x.finish()

	err := x.settings.Origin.Check(w.Header(), x.r, x.listener)
	switch {
	case err != nil:
	case origin.IsPreflight(x.r):
		err = x.out.sendMessage(&upstream.Reply{Status: http.StatusNoContent})
	default:
		err = handle(x)
	}
	if err != nil {
		x.fail(err)
	}
}

// fail tells the client why, in whatever form the reply has taken so far.
func (x *exchange) fail(err error) {
	// net/http ends the context when a read times out, though the client is still there.
	if x.ctx.Err() != nil && !wire.HasReason(err, wire.ReasonIncompleteBody) {
		err = context.Cause(x.ctx)
	}
	if isDisconnect(err) {
		x.Disconnected = true
		x.out.claim() // or a client that closed only its sending side would get an empty 200
		x.out.abortIfBroken()
		return
	}
	x.Refusal = wire.AsRefusal(err)
	x.out.sendRefusal(x.Refusal)
}

func (x *exchange) finish() {
	x.out.close()
	x.cancel(nil)
	x.lease.Release()
	if x.Standing {
		x.proxy.standing.Add(-1)
	} else {
		x.leaveCalls()
	}
	x.proxy.telemetry.Finish(&x.Record)
}

// admit counts the request as in flight, before its body takes any memory.
func (x *exchange) admit() error {
	x.admitted = true
	if most := x.settings.InFlight; x.proxy.inFlight.Add(1) > int64(most) {
		return overloaded("%d requests are in flight already (limits.in_flight)", most)
	}
	return nil
}

// stand moves a listen or GET stream from the count of calls to its own.
func (x *exchange) stand() error {
	x.leaveCalls()
	x.Standing, x.lists = true, newListWatch(x)
	if most := x.settings.OpenStreams; x.proxy.standing.Add(1) > int64(most) {
		return overloaded("%d streams are open already (limits.open_streams)", most)
	}
	return nil
}

func (x *exchange) leaveCalls() {
	x.settings.leave()
	if x.admitted {
		x.proxy.inFlight.Add(-1)
	}
}

func (x *exchange) limits() wire.Limits {
	return wire.Limits{MessageBytes: x.settings.MessageBytes, Budget: x.lease.Budget}
}

func overloaded(format string, limit int) error {
	return wire.ReasonOverloaded.Refuse(format, limit).WithHeader("Retry-After", "1")
}

// requestID returns the id to answer with, if there is a request and it could be read.
func (x *exchange) requestID() wire.Value {
	if x.Message == nil {
		return nil
	}
	return x.Message.ID
}

func (e *Endpoint) identify(ctx context.Context, header http.Header, listener origin.Listener) (*identity.Caller, error) {
	if e.OpenWhenLocal && listener == origin.Local {
		return new(identity.Caller), nil
	}
	return e.Auth.Authenticate(ctx, header)
}

// describe serves the endpoint's protected-resource metadata, which is public.
func (x *exchange) describe() error {
	metadata := x.endpoint.Auth.Metadata()
	if metadata == nil {
		return wire.ReasonNoEndpoint.Refuse("this endpoint has no OAuth metadata, because it trusts no issuer (auth.issuers)")
	}
	if x.Verb != http.MethodGet && x.Verb != http.MethodHead {
		return wire.ReasonMethodNotAllowed.Refuse("metadata is read with GET").WithHeader("Allow", "GET, HEAD")
	}
	return x.out.sendMessage(upstream.Answered(&wire.Message{Raw: metadata}))
}

func (x *exchange) notFound() error {
	return wire.ReasonNoEndpoint.Refuse("no endpoint has the path %s (endpoints)", wire.Quote(x.r.URL.Path))
}

func (x *exchange) unknownVerb() error {
	return wire.ReasonMethodNotAllowed.Refuse("the HTTP method %s is not part of MCP", wire.Quote(x.Verb)).WithHeader("Allow", "POST, GET, DELETE")
}

// mounted serves a request with one of Settings.Handlers.
func (x *exchange) mounted(handler http.Handler) error {
	if err := x.admit(); err != nil {
		return err
	}
	x.Status = http.StatusOK
	handler.ServeHTTP(statusRecorder{x.out.w, &x.Status}, x.r)
	return nil
}

type statusRecorder struct {
	http.ResponseWriter
	status *int
}

func (w statusRecorder) WriteHeader(status int) {
	*w.status = status
	w.ResponseWriter.WriteHeader(status)
}
