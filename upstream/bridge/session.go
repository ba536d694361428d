package bridge

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// courtesy bounds a message to a server that no caller waits for.
const courtesy = 5 * time.Second

// session is one that the gateway holds on a legacy server, for one caller.
type session struct {
	key sessionKey
	// offered are the capabilities of the client.
	offered wire.Value
	ctx     context.Context //nolint:containedctx // it spans the caller's requests
	stop    context.CancelCauseFunc
	// base has the headers and the token of the caller's latest request.
	base atomic.Pointer[upstream.Request]
	// preview is served until the session is open, if there is one.
	preview *preview
	// launching means that the handshake has begun.
	launching atomic.Bool

	// These are settled when opened is closed.
	opened  chan struct{}
	err     error
	id      *upstream.Session // nil if the server keeps no sessions
	target  string
	version string
	welcome wire.Value // the result of initialize

	// mute means that the server offers no stream for its notifications.
	mute atomic.Bool
	// verbose means that the server has been asked for all its log messages.
	verbose atomic.Bool
	// keepsStreams means that the server's last stream stayed open after its answer.
	keepsStreams atomic.Bool
	// supplying is held while roots reach the server. unsettled means that it may be about to ask for them.
	supplying sync.Mutex
	unsettled atomic.Bool
	// subscribing is held across the round trips that keep subscribed true.
	subscribing sync.Mutex
	subscribed  map[string]int
	// parked needs the lock of the store.
	parked int

	mu        sync.Mutex
	calls     []*call // oldest first
	questions []*question
	listeners map[*listener]struct{}
	// roots answer the server's roots/list, once a call by URL has brought them.
	roots wire.Value
	// rootsOwed means that the server gave up on its roots/list, or has another client's.
	rootsOwed bool
}

// guardedError is a server's refusal of the sender, which the client should see as it is.
type guardedError struct {
	head   head
	answer *wire.Message
}

func (e *guardedError) Error() string {
	return fmt.Sprintf("the server answered initialize with %d", e.head.status)
}

// openSession shakes hands in the background, so that a caller who gives up on a
// slow server does not make the next one start again.
func openSession(ctx context.Context, key sessionKey, req *upstream.Request, capabilities, roots wire.Value) *session {
	s := &session{key: key, offered: capabilities, opened: make(chan struct{}), subscribed: map[string]int{}, listeners: map[*listener]struct{}{}}
	s.ctx, s.stop = key.bridge.detach(context.Background())
	s.base.Store(baseOf(req))
	s.preview = key.bridge.preview.Load()
	s.unsettled.Store(true)
	s.claim(roots)
	if key.bridge.opts.ShareByUser && capabilities.Get("roots") != nil {
		capabilities = capabilities.With(wire.Bool(true), "roots", "listChanged")
	}
	params := upstream.InitializeParams(capabilities)
	if info := req.Message.Meta.Get(wire.MetaClientInfo); info.Get("name").IsString() && info.Get("version").IsString() {
		params = params.With(info, "clientInfo")
	}
	go func() {
		ctx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
		defer cancel(nil)
		defer context.AfterFunc(s.ctx, func() { cancel(context.Cause(s.ctx)) })()
		s.open(ctx, params)
	}()
	return s
}

func (s *session) open(ctx context.Context, params wire.Value) {
	c := s.key.conversation
	if c != nil {
		c.presence.change(0, false) // it may have left before it held anything
	}
	if b := s.key.bridge; b.opts.Stdio {
		b.endAbandoned(s)
	}
	began := time.Now()
	s.launching.Store(true)
	if s.err = s.handshake(ctx, params); s.err == nil && c != nil {
		s.err = context.Cause(c.ctx)
	}
	changed := wire.Filter{}
	if s.welcome != nil {
		changed = s.renewPreview(ctx, time.Since(began))
	}
	if s.err != nil {
		s.forget()
		defer s.close()
	}
	close(s.opened)
	s.mu.Lock()
	defer s.mu.Unlock()
	for l := range s.listeners {
		l.notes.announce(changed.Intersect(l.granted))
	}
}

// await returns once the session is open, or has failed to.
func (s *session) await(ctx context.Context) error {
	select {
	case <-s.opened:
		return s.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *session) handshake(ctx context.Context, params wire.Value) error {
	refused := func(cause error) error {
		return wire.ReasonUpstreamFailed.Refuse("the upstream did not open a legacy session").Because(fmt.Errorf("%w: %w", errNoHandshake, cause)).BeforeSending()
	}
	reply, err := s.key.bridge.pass(ctx, s.request(wire.NewRequest(s.newID(), wire.MethodInitialize, params)))
	if err != nil {
		return err
	}
	answer, err := reply.Answer()
	reply.Close()
	s.id, s.target = reply.Session, reply.Target
	switch {
	case err != nil:
		return err
	case upstream.IsGuarded(reply.Status):
		return &guardedError{headOf(reply), answer}
	case answer.Error != nil:
		return refused(&upstream.ServerError{Status: reply.Status, Answer: answer})
	}
	s.welcome, s.version = answer.Result, answer.Result.Get("protocolVersion").Str()
	if !wire.IsLegacyVersion(s.version) {
		return refused(fmt.Errorf("it chose the version %s", wire.Quote(s.version)))
	}

	// The stream comes first, since a server may ask for roots as soon as it is initialized.
	listening := make(chan struct{})
	go s.watch(sync.OnceFunc(func() { close(listening) }))
	select {
	case <-listening:
	case <-time.After(streamPatience):
	}
	if reply, err = s.key.bridge.pass(ctx, s.request(wire.NewRequest(nil, wire.NotifyInitialized, nil))); err != nil {
		return refused(fmt.Errorf("%s failed: %w", wire.NotifyInitialized, err))
	}
	if reply.Close(); reply.Status >= http.StatusBadRequest {
		return refused(fmt.Errorf("it answered %s with %d", wire.NotifyInitialized, reply.Status))
	}
	return nil
}

func (s *session) isOpen() bool {
	select {
	case <-s.opened:
		return s.err == nil
	default:
		return false
	}
}

func (s *session) newID() wire.Value { return wire.Int(s.key.bridge.opts.Store.lastID.Add(1)) }

// request puts a message into the session.
func (s *session) request(m *wire.Message) *upstream.Request { return s.requestFor(s.base.Load(), m) }

func (s *session) requestFor(base *upstream.Request, m *wire.Message) *upstream.Request {
	req := base.Clone()
	req.Message, req.Session = m, s.id
	if s.version != "" {
		req.Header.Set(wire.HeaderVersion, s.version)
	}
	return req
}

// get returns the request for the session's stream or, after an event, for its rest.
func (s *session) get(lastEvent string) *upstream.Request {
	req := s.request(nil)
	if req.Verb = http.MethodGet; lastEvent != "" {
		req.Header.Set(wire.HeaderLastEvent, lastEvent)
	}
	return req
}

// post sends a notification or a response. target matters to a server without sessions.
func (s *session) post(ctx context.Context, m *wire.Message, target string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), courtesy)
	defer cancel()
	req := s.request(m)
	req.Target = target
	if reply, err := s.key.bridge.pass(ctx, req); err == nil {
		reply.Close()
	} else {
		s.key.bridge.opts.Log.Debug("a message did not reach the server", "method", m.Method, "error", err)
	}
}

// ask makes a request of the gateway's own, and passes on what else the server says meanwhile.
func (s *session) ask(ctx context.Context, method string, params wire.Object) error {
	reply, err := s.key.bridge.pass(ctx, s.request(wire.NewRequest(s.newID(), method, params.Value())))
	if err != nil {
		return s.judge(err)
	}
	defer reply.Close()
	for next := reply.Messages(); ; {
		switch m, err := next(); {
		case err != nil:
			return err
		case m.Error != nil:
			return &upstream.ServerError{Status: reply.Status, Answer: m}
		case m.Kind == wire.Response:
			return nil
		default:
			s.dispatch(m, nil, reply.Target)
		}
	}
}

// judge gives up a session that its server has forgotten, or cannot be reached.
func (s *session) judge(err error) error {
	if s.id == nil || !isUnrun(nil, err) {
		return err
	}
	s.lose()
	return wire.ReasonUpstreamFailed.Refuse("the upstream's session has ended").Because(fmt.Errorf("%w: %w", errSessionLost, err)).BeforeSending()
}

// lose leaves the calls in flight to their own streams.
func (s *session) lose() {
	s.forget()
	s.stop(errSessionLost)
	if bridge := s.key.bridge; !bridge.opts.Stdio {
		bridge.detector.suspect()
	}
}

func (s *session) forget() {
	s.key.bridge.opts.Store.sessions.forget(s.key, s)
}

// close ends the session on the server too.
func (s *session) close() {
	s.stop(errClosed())
	<-s.opened
	s.mu.Lock()
	for _, c := range s.calls {
		c.cancel(errClosed())
	}
	s.mu.Unlock()
	if s.id == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), courtesy)
	defer cancel()
	req := s.request(nil)
	req.Verb = http.MethodDelete
	if reply, err := s.key.bridge.pass(ctx, req); err == nil {
		reply.Close()
	}
}

// discovery answers server/discover from what initialize said.
func discovery(request *wire.Message, welcome, capabilities wire.Value) *wire.Message {
	return modernAnswer(wire.NewResult(request.ID, wire.Object{
		"supportedVersions": wire.Array(wire.String(wire.ModernVersion), welcome.Get("protocolVersion")),
		"capabilities":      capabilities,
		"instructions":      welcome.Get("instructions"),
	}.Value()), request, welcome.Get("serverInfo"))
}

func (s *session) capabilities() wire.Value {
	capabilities := crossing(s.welcome.Get("capabilities"))
	if s.mute.Load() {
		capabilities = capabilities.Without("resources", "subscribe")
		for _, list := range [...]string{"tools", "prompts", "resources"} {
			capabilities = capabilities.Without(list, "listChanged")
		}
	}
	return capabilities
}
