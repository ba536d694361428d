package proxy

import (
	"net/http"

	"mcp-gateway/internal/base/match"
	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// run is the path of a request once Host and Origin have passed. The first
// step to refuse it gives the one reason that the client, the log and the
// metric all show.
func (x *exchange) run() error {
	if err := x.authenticate(); err != nil {
		return err
	}
	if err := x.checkVerb(); err != nil {
		return err
	}
	if err := x.admit(); err != nil {
		return err
	}
	if err := x.readMessage(); err != nil {
		return err
	}
	x.prepare()
	if err := x.checkMirrored(); err != nil {
		return err
	}
	if err := x.openSession(); err != nil {
		return err
	}
	if err := x.openEventID(); err != nil {
		return err
	}
	if err := x.authorize(); err != nil {
		return err
	}
	if err := x.checkParams(); err != nil {
		return err
	}
	if err := x.route(); err != nil {
		return err
	}
	if err := x.limit(); err != nil {
		return err
	}
	return x.relay()
}

func (x *exchange) authenticate() (err error) {
	x.Caller, err = x.endpoint.identify(x.ctx, x.r.Header, x.listener)
	return err
}

func (x *exchange) checkVerb() error {
	switch x.Verb {
	case http.MethodPost:
		return nil
	case http.MethodGet, http.MethodDelete:
		// Whether a GET needs a session depends on the server: see openEventID.
		if (x.Verb == http.MethodGet || x.r.Header.Get(wire.HeaderSession) != "") && !wire.IsModern(nil, x.r.Header) {
			return nil
		}
		return x.needsSession()
	}
	return x.unknownVerb()
}

func (x *exchange) needsSession() error {
	return wire.ReasonMethodNotAllowed.Refuse("%s needs a legacy session: send messages with POST", x.Verb).WithHeader("Allow", http.MethodPost)
}

// prepare makes the outbound request, which shares no header map with the inbound one.
func (x *exchange) prepare() {
	modern := wire.IsModern(x.Message, x.r.Header)
	x.request = upstream.Request{
		Verb: x.Verb, Message: x.Message, Modern: modern, Header: x.outboundHeader(modern),
		Caller: x.Caller, Endpoint: x.Endpoint,
		Limits: wire.Limits{MessageBytes: x.settings.MessageBytes, Budget: &x.proxy.budget},
	}
	if modern {
		x.request.Conversation = x.namedClient()
	}
	x.call = match.CallOf(x.Message)
	x.ctx = x.proxy.telemetry.Trace(x.ctx, &x.Record)
}

func (x *exchange) checkMirrored() error {
	if !x.request.Modern {
		x.Version = x.request.Header.Get(wire.HeaderVersion)
		if err := wire.CheckLegacyVersion(x.r.Header); err != nil || x.Message == nil {
			return err
		}
		return x.Message.CheckParams()
	}
	version, err := wire.CheckMirrored(x.Message, x.r.Header)
	if err != nil {
		return err
	}
	if version != wire.ModernVersion {
		return x.refuseVersion(version)
	}
	x.Version = version
	if x.Message.Kind == wire.Notification {
		wire.Mirror(x.request.Header, x.Message) // some servers ask for what the specification does not
	}
	return x.Message.CheckParams()
}

func (x *exchange) authorize() (err error) {
	if x.endpoint.Access != nil && x.Message != nil {
		x.Rule, err = x.endpoint.Access.Check(x.Caller, x.Message)
	}
	return err
}

func (x *exchange) route() (err error) {
	if x.staysHome() {
		x.Upstream = x.request.Session.Upstream
		return nil
	}
	if x.Upstream, err = x.endpoint.Routes.Choose(&x.call); err != nil {
		return err
	}
	if session := x.request.Session; session != nil && session.Upstream != x.Upstream && session.Client == nil {
		return wire.ReasonUnknownSession.Refuse("this session began before the route that this call takes: send initialize again")
	}
	return x.checkRoutedParams()
}

func (x *exchange) limit() error {
	if x.endpoint.RateLimits == nil {
		return nil
	}
	return x.endpoint.RateLimits.Allow(x.ctx, &x.call, x.Caller, x.Client)
}
