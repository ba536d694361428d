package bridge

import (
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"slices"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// The causes that make the bridge ask whether the server has changed.
var (
	errSessionLost = errors.New("the server no longer knows the gateway's session")
	errNoHandshake = errors.New("the server refused the handshake")
)

// maxCapabilityBytes bounds what a session keeps of the request that opened it.
const maxCapabilityBytes = 16 << 10

// toLegacy serves modern clients from sessions that it holds on a legacy server.
type toLegacy struct{ *Bridge }

// sessionKey says who is one client. Where the server asks for roots, a key has a
// session for each set of them.
type sessionKey struct {
	bridge          *Bridge
	endpoint, owner string
	// conversation is nil for a modern client that comes by URL.
	conversation *conversation
	// client is a digest of its name and its capabilities.
	client [sha256.Size]byte
}

// Send implements upstream.Upstream.
func (t toLegacy) Send(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	m := req.Message
	switch level := m.Meta.Get(wire.MetaLogLevel); {
	case m.Method == wire.NotifyCancelled: // its id is not the one that the server saw; a disconnect cancels
		return upstream.Accepted(), nil
	case m.Kind == wire.Request && isAboutSession(m.Method) && m.Method != wire.MethodDiscover && m.Method != wire.MethodListen:
		return upstream.AnsweredModern(methodNotFound(req)), nil
	case level != nil && severity(level) < 0:
		return nil, wire.ReasonInvalidParams.Refuse("%s is not a log level", wire.MetaLogLevel)
	case takesInput(m.Method) && !m.Params.Get("requestState").IsNothing():
		return t.resume(ctx, req)
	}

	reply, err := t.serve(ctx, req)
	if refused, ok := errors.AsType[*guardedError](err); ok {
		return refused.head.reply(refused.answer.With(m.ID.Or(wire.Value("null")), "id"), nil, upstream.Answered), nil
	}
	return reply, err
}

func (t toLegacy) serve(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	m := req.Message
	roots, err := rootsIn(m)
	if err != nil {
		return nil, err
	}
	if roots == nil && t.goesByRoots(req) {
		return askForRoots(m), nil
	}
	s, release, err := t.session(ctx, req, roots)
	if err != nil {
		return nil, err
	}
	if !s.isOpen() && s.preview.covers(m) {
		return t.servePreview(ctx, req, s, release)
	}
	if err = s.await(ctx); err != nil {
		release()
		return nil, err
	}
	switch {
	case m.Kind == wire.Notification:
		defer release()
		s.post(ctx, legacyMessage(m, nil), "")
		return upstream.Accepted(), nil
	case m.Method == wire.MethodDiscover:
		defer release()
		return head{target: s.target}.reply(discovery(m, s.welcome, s.capabilities()), nil, upstream.Answered), nil
	case m.Method == wire.MethodListen:
		return t.listen(ctx, req, s, release)
	case offersRoots(m) && (!s.supplyRoots(ctx, roots) || roots == nil && t.goesByRoots(req)):
		defer release()
		return askForRoots(m), nil
	}
	return s.newCall(ctx, req, release).serve(ctx, req)
}

// session returns the caller's session, which may still be opening. Without roots
// to go by, that is the one that the client used last.
func (t toLegacy) session(ctx context.Context, req *upstream.Request, roots wire.Value) (s *session, release func(), err error) {
	if len(req.Message.Capabilities) > maxCapabilityBytes {
		return nil, nil, wire.ReasonInvalidParams.Refuse("for a legacy server, the client's capabilities must fit in %d bytes", maxCapabilityBytes)
	}
	capabilities := crossing(req.Message.Capabilities).Canonical()
	key, err := t.keyFor(req, capabilities)
	if err != nil {
		return nil, nil, err
	}
	s, release, err = t.opts.Store.sessions.acquire(key,
		func(held *session) bool { return held.claim(roots) },
		func() *session { return openSession(ctx, key, req, capabilities, roots) })
	if err == nil {
		s.base.Store(baseOf(req))
	}
	return s, release, err
}

func (t toLegacy) keyFor(req *upstream.Request, capabilities wire.Value) (sessionKey, error) {
	key := sessionKey{bridge: t.Bridge, owner: req.Caller.Owner()}
	if t.opts.ShareByUser {
		return key, nil
	}
	key.endpoint = req.Endpoint
	key.client = sha256.Sum256(slices.Concat(capabilities, req.Message.Meta.Get(wire.MetaClientInfo, "name").Canonical()))
	if req.Conversation == "" {
		return key, nil
	}
	c, release, err := t.opts.Store.conversation(&upstream.Handshake{Conversation: req.Conversation})
	if err == nil {
		key.conversation = c
		release()
	}
	return key, err
}

// baseOf returns a legacy request with req's caller and headers, and no message.
func baseOf(req *upstream.Request) *upstream.Request {
	base := req.Clone()
	base.Verb, base.Message, base.Modern, base.Target = http.MethodPost, nil, false, ""
	for name := range base.Header {
		if wire.IsMirrored(name) || name == wire.HeaderVersion {
			delete(base.Header, name)
		}
	}
	return base
}

// legacyMessage returns m without what only a modern server reads. A request
// gets id as its id and as its progress token, since callers' own may collide.
func legacyMessage(m *wire.Message, id wire.Value) *wire.Message {
	params := withoutMeta(m.Params.Without("inputResponses").Without("requestState"),
		wire.MetaVersion, wire.MetaCapabilities, wire.MetaClientInfo, wire.MetaLogLevel)
	raw := m.Raw
	if id != nil {
		raw = raw.With(id, "id")
	}
	if id != nil && m.ProgressToken != nil {
		params = params.With(id, "_meta", wire.MetaProgressToken)
	}
	if params != nil {
		raw = raw.With(params, "params")
	}
	return wire.Read(raw)
}
