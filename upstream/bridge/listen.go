package bridge

import (
	"context"
	"errors"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// listener is a modern client's subscriptions/listen, served from the
// notifications of a session. If that session is lost, it moves to a new one.
type listener struct {
	toLegacy

	req   *upstream.Request
	notes *mailbox
	pause backoff

	session *session // nil between sessions
	release func()
	// granted does not change while the session knows of the listener.
	granted wire.Filter
}

func (t toLegacy) listen(ctx context.Context, req *upstream.Request, s *session, release func()) (*upstream.Reply, error) {
	l := &listener{toLegacy: t, req: req, notes: newMailbox()}
	if err := l.join(ctx, s, release); err != nil {
		return nil, err
	}
	return l.reply(ctx, s.target), nil
}

func (l *listener) reply(ctx context.Context, target string) *upstream.Reply {
	reply := head{target: target}.reply(l.granted.Acknowledgement(l.req.Message.ID), func() (*wire.Message, error) { return l.next(ctx) }, upstream.Answered)
	reply.OnClose(l.leave)
	return reply
}

// join subscribes to what the client wants and the server has.
func (l *listener) join(ctx context.Context, s *session, release func()) error {
	wanted, has := wire.FilterOf(l.req.Message), s.capabilities()
	if len(wanted.Resources) > maxSubscriptions {
		release()
		return wire.ReasonInvalidParams.Refuse("a listen on a legacy server may name at most %d resources", maxSubscriptions)
	}
	if !has.Get("resources", "subscribe").IsTrue() {
		wanted.Resources = nil
	}
	l.session, l.release = s, release
	l.granted = wanted.Intersect(wire.Filter{
		ToolsChanged:     has.Get("tools", "listChanged").IsTrue(),
		PromptsChanged:   has.Get("prompts", "listChanged").IsTrue(),
		ResourcesChanged: has.Get("resources", "listChanged").IsTrue(),
	})
	for _, uri := range wanted.Resources {
		err := s.subscribe(ctx, uri)
		if _, refused := errors.AsType[*upstream.ServerError](err); err != nil && !refused {
			l.leave()
			return err
		} else if err == nil {
			l.granted.Resources = append(l.granted.Resources, uri)
		}
	}
	s.addListener(l)
	return nil
}

func (s *session) addListener(l *listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners[l] = struct{}{}
}

func (l *listener) leave() {
	s, release, uris := l.session, l.release, l.granted.Resources
	if l.session = nil; s == nil {
		return
	}
	s.mu.Lock()
	delete(s.listeners, l)
	s.mu.Unlock()
	go func() {
		defer release()
		for _, uri := range uris {
			s.unsubscribe(uri)
		}
	}()
}

// broadcast tells a change to the listeners of all the client's sessions, since a
// listen brings no roots to say which is its own.
func (s *session) broadcast(m *wire.Message) {
	for _, sibling := range s.key.bridge.opts.Store.sessions.under(s.key) {
		sibling.mu.Lock()
		for l := range sibling.listeners {
			if l.granted.Admits(m) {
				l.notes.put(m)
			}
		}
		sibling.mu.Unlock()
	}
}

func (l *listener) next(ctx context.Context) (*wire.Message, error) {
	for {
		if m := l.notes.take(); m != nil {
			return m.ForSubscription(l.req.Message.ID), nil
		}
		select {
		case <-l.notes.wake:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-l.session.ctx.Done():
			lost := errors.Is(context.Cause(l.session.ctx), errSessionLost)
			if l.leave(); !lost || !l.rejoin(ctx) {
				return wire.NewListenResult(l.req.Message.ID), context.Cause(ctx)
			}
			l.notes.announce(l.granted)
		}
	}
}

// rejoin gives up if the server has become modern, so that the client listens anew.
func (l *listener) rejoin(ctx context.Context) bool {
	for l.pause.wait(ctx) && l.ctx.Err() == nil && l.detector.detect(ctx, l.req).onlyLegacy() {
		switch s, release, err := l.toLegacy.session(ctx, l.req, nil); {
		case err != nil:
		case s.await(ctx) != nil:
			release()
		case l.join(ctx, s, release) == nil:
			return true
		}
	}
	return false
}

// subscribe asks the server only for a resource's first listener.
func (s *session) subscribe(ctx context.Context, uri string) error {
	s.subscribing.Lock()
	defer s.subscribing.Unlock()
	if s.subscribed[uri] == 0 {
		if err := s.ask(ctx, wire.MethodSubscribe, wire.Object{"uri": wire.String(uri)}); err != nil {
			return err
		}
	}
	s.subscribed[uri]++
	return nil
}

func (s *session) unsubscribe(uri string) {
	s.subscribing.Lock()
	defer s.subscribing.Unlock()
	if s.subscribed[uri]--; s.subscribed[uri] > 0 {
		return
	}
	delete(s.subscribed, uri)
	ctx, cancel := context.WithTimeout(s.ctx, courtesy)
	defer cancel()
	_ = s.ask(ctx, wire.MethodUnsubscribe, wire.Object{"uri": wire.String(uri)}) // updates that still come reach no listener
}
