package bridge

import (
	"context"
	"maps"
	"net/http"
	"strings"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// ownIDPrefix begins the ids of the requests that the gateway puts to a client.
const ownIDPrefix = "mcp-gateway-"

// toModern serves legacy clients with modern requests. What a plain call needs is
// in the sealed session, so that any replica can make it.
type toModern struct{ *Bridge }

// initialize answers from server/discover.
func (t toModern) initialize(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	client := upstream.NewHandshake(req.Message)
	c, release, err := t.opts.Store.conversation(client)
	if err != nil {
		return nil, err
	}
	defer release()
	c.settled.Store(true)
	send := t.pass
	if t.opts.ShareByUser { // the server may well be legacy
		send = t.sendModern
	}
	reply, err := upstream.Ask(ctx, upstream.Func(send), modernRequest(req, client, wire.NewRequest(req.Message.ID, wire.MethodDiscover, nil), nil))
	if err != nil || reply.Message.Error != nil {
		go t.opts.Store.end(c) // the client gets no id to come back with
	}
	if err != nil {
		return nil, err
	}
	answer := reply.Message
	if found := answer.Result; found != nil {
		answer = wire.NewResult(req.Message.ID, wire.Object{
			"protocolVersion": wire.String(client.Version),
			"capabilities":    crossing(found.Get("capabilities")),
			"serverInfo":      found.Get("_meta", wire.MetaServerInfo).Or(upstream.Implementation()),
			"instructions":    found.Get("instructions"),
		}.Value())
	}
	translated := headOf(reply).reply(answer.With(req.Message.ID, "id"), nil, upstream.Answered)
	if answer.Error == nil {
		translated.Session = &upstream.Session{Upstream: t.opts.Name, Translated: true, Client: client}
	}
	return translated, nil
}

// Send implements upstream.Upstream.
func (t toModern) Send(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	if req.Session == nil { // a client that never sent initialize has asked for nothing special
		return t.serve(ctx, req, newConversation(&upstream.Handshake{}), func() {})
	}
	if req.Session.Client == nil {
		return nil, wire.ReasonUnknownSession.Refuse("this session began before the route that this call takes: send initialize again")
	}
	return t.visit(ctx, req, t.serve)
}

// handler serves a request within its conversation, and calls release when it no longer needs that.
type handler func(ctx context.Context, req *upstream.Request, c *conversation, release func()) (*upstream.Reply, error)

// visit counts the client as present for as long as it reads the reply.
func (t toModern) visit(ctx context.Context, req *upstream.Request, serve handler) (*upstream.Reply, error) {
	c, release, err := t.opts.Store.conversation(req.Session.Client)
	if err != nil {
		return nil, err
	}
	leave := c.presence.enter(req.Verb == http.MethodGet)
	reply, err := serve(ctx, req, c, release)
	if err != nil {
		leave()
		return nil, err
	}
	reply.OnClose(leave)
	return reply, nil
}

func (t toModern) serve(ctx context.Context, req *upstream.Request, c *conversation, release func()) (*upstream.Reply, error) {
	if req.Verb == http.MethodGet {
		return t.stream(ctx, req, c, release), nil
	}
	if req.IsCall() && !isAboutSession(req.Method()) {
		return t.call(ctx, req, c, release)
	}
	defer release()
	switch m := req.Message; {
	case m == nil:
		t.opts.Store.end(c)
		return &upstream.Reply{Status: http.StatusOK}, nil
	case m.Kind == wire.Response:
		return c.deliver(m)
	case m.Kind == wire.Notification:
		return t.notify(ctx, req, c)
	case m.Method == wire.MethodPing:
		return emptyResult(req), nil
	case m.Method == wire.MethodSetLevel && !c.setLevel(m):
		return upstream.Answered(wire.NewError(m.ID, wire.CodeInvalidParams, "params.level is not a log level", nil)), nil
	case m.Method == wire.MethodSetLevel:
		return emptyResult(req), nil
	case m.Method == wire.MethodSubscribe, m.Method == wire.MethodUnsubscribe:
		return t.subscribe(ctx, req, c)
	}
	return upstream.Answered(methodNotFound(req)), nil
}

// isAboutSession covers the methods that exist in only one era, or differ in each.
func isAboutSession(method string) bool {
	switch method {
	case wire.MethodInitialize, wire.MethodPing, wire.MethodSetLevel, wire.MethodSubscribe, wire.MethodUnsubscribe:
		return true
	}
	return method == wire.MethodDiscover || method == wire.MethodListen || strings.HasPrefix(method, "tasks/")
}

func (t toModern) notify(ctx context.Context, req *upstream.Request, c *conversation) (*upstream.Reply, error) {
	switch req.Method() {
	case wire.NotifyCancelled:
		c.cancel(req.Message)
	case wire.NotifyRootsChanged:
		t.opts.Store.rootsChanged(ctx, c)
	case wire.NotifyInitialized, wire.NotifyProgress:
	default:
		reply, err := t.sendModern(ctx, modernRequest(req, c.client, req.Message, nil))
		if err != nil {
			return nil, err
		}
		reply.Close() // its status could be a 404, which would end the session
	}
	return upstream.Accepted(), nil
}

// host serves a client whose session is on this legacy server, but some of whose
// calls are routed to others. What concerns those stops here.
func (t toModern) host(ctx context.Context, req *upstream.Request, c *conversation, release func()) (*upstream.Reply, error) {
	if req.Verb == http.MethodGet {
		return t.hostStream(ctx, req, c, release)
	}
	defer release()
	switch m := req.Message; {
	case m == nil:
		if t.opts.Store.end(c); req.Session.ID == "" {
			return &upstream.Reply{Status: http.StatusOK}, nil
		}
	case m.Kind == wire.Response && strings.HasPrefix(m.ID.Str(), ownIDPrefix+"input-"):
		return c.deliver(m)
	case m.Method == wire.NotifyCancelled && c.cancel(m):
		return upstream.Accepted(), nil
	case m.Method == wire.NotifyRootsChanged:
		t.opts.Store.rootsChanged(ctx, c)
	case m.Method == wire.MethodSetLevel:
		c.setLevel(m)
	}
	return t.passLegacy(ctx, req)
}

// modernRequest returns req as a modern request that carries m.
func modernRequest(req *upstream.Request, client *upstream.Handshake, m *wire.Message, level wire.Value) *upstream.Request {
	meta := m.Meta.With(wire.String(wire.ModernVersion), wire.MetaVersion).
		With(crossing(client.Capabilities).Without("roots", "listChanged"), wire.MetaCapabilities).
		With(client.Info.Or(upstream.Implementation()), wire.MetaClientInfo)
	if level != nil {
		meta = meta.With(level, wire.MetaLogLevel)
	}
	modern := req.Clone()
	modern.Verb, modern.Modern, modern.Session, modern.Conversation = http.MethodPost, true, nil, client.Conversation
	modern.Message = m.With(m.Params.Without("task").With(meta, "_meta"), "params")
	maps.DeleteFunc(modern.Header, func(name string, _ []string) bool { return wire.IsMirrored(name) || name == wire.HeaderLastEvent })
	wire.Mirror(modern.Header, modern.Message)
	return modern
}
