package bridge

import (
	"context"
	"errors"
	"slices"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// maxSubscriptions bounds the resources that one client follows on one upstream.
const maxSubscriptions = 1024

// feed is the subscriptions/listen that stands in, on one upstream, for a legacy
// client's GET stream and its resources/subscribe. It is replaced, never changed.
type feed struct {
	bridge *Bridge
	filter wire.Filter
	// stop rests it, and drop also gives back the memory that its filter is charged.
	stop, drop context.CancelFunc
}

// subscribe serves resources/subscribe and resources/unsubscribe.
func (t toModern) subscribe(ctx context.Context, req *upstream.Request, c *conversation) (*upstream.Reply, error) {
	if req.Session == nil || req.Session.Translated && !c.settled.Load() {
		return upstream.Answered(wire.NewError(req.Message.ID, wire.CodeInvalidRequest,
			"updates need the session's GET stream, which is not on this replica: open it, and give the load balancer client affinity", nil)), nil
	}
	c.feeding.Lock()
	defer c.feeding.Unlock()
	uri, filter := req.Message.Name, c.filterOn(t.opts.Name)
	filter.Resources = slices.DeleteFunc(slices.Clone(filter.Resources), func(other string) bool { return other == uri })
	if req.Method() == wire.MethodUnsubscribe {
		if _, err := c.start(&feed{bridge: t.Bridge, filter: filter}, req); err != nil {
			return nil, err
		}
		return emptyResult(req), nil
	}
	if len(filter.Resources) == maxSubscriptions {
		return nil, wire.ReasonOverloaded.Refuse("this session follows %d resources already", maxSubscriptions)
	}

	// The feed before it runs on until the server has agreed to this one.
	f := &feed{bridge: t.Bridge, filter: filter.Union(wire.Filter{Resources: []string{uri}})}
	opened, err := f.run(c, req)
	if err != nil {
		return nil, err
	}
	var outcome opening
	select {
	case outcome = <-opened:
	case <-ctx.Done():
		outcome.err = context.Cause(ctx)
	}
	if outcome.err == nil && slices.Contains(outcome.granted.Resources, uri) {
		c.replace(f)
		return emptyResult(req), nil
	}
	f.drop()
	if refused, ok := errors.AsType[*upstream.ServerError](outcome.err); ok && !upstream.IsGuarded(refused.Status) {
		return upstream.Answered(refused.Answer.With(req.Message.ID, "id")), nil
	} else if outcome.err != nil {
		return nil, outcome.err
	}
	return upstream.Answered(wire.NewError(req.Message.ID, wire.CodeInvalidParams, "the server offers no updates of "+wire.Quote(uri), nil)), nil
}

func (c *conversation) filterOn(name string) wire.Filter {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.feeds[name]; f != nil {
		return f.filter
	}
	return wire.Filter{}
}

// start puts a feed in place at once, and tells when the server has answered it.
// With an error, the feed before it stays.
func (c *conversation) start(f *feed, latest *upstream.Request) (<-chan opening, error) {
	opened, err := f.run(c, latest)
	if err == nil {
		c.replace(f)
	}
	return opened, err
}

func (c *conversation) replace(f *feed) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.feeds[f.bridge.opts.Name]; old != nil {
		old.drop()
	}
	c.feeds[f.bridge.opts.Name] = f
}

// opening is the outcome of a feed's first listen.
type opening struct {
	granted wire.Filter
	err     error
}

// run keeps a listen open until the feed is stopped, or the server refuses it.
// It has the headers and the token of the client's latest request.
func (f *feed) run(c *conversation, latest *upstream.Request) (<-chan opening, error) {
	listen := wire.NewRequest(wire.String(ownIDPrefix+"listen"), wire.MethodListen, wire.Object{"notifications": f.filter.Value()}.Value())
	req := modernRequest(latest, c.client, listen, nil)
	lease := wire.Lease{Budget: req.Limits.Budget}
	if err := lease.Grow(2 * len(listen.Raw)); err != nil { // the filter has the URIs too
		return nil, err
	}
	held, drop := context.WithCancel(c.ctx)
	context.AfterFunc(held, lease.Release)
	ctx, stop := context.WithCancel(held)
	f.stop, f.drop = stop, drop
	opened := make(chan opening, 1)
	if f.filter.IsEmpty() {
		opened <- opening{}
		return opened, nil
	}
	go func() {
		defer context.AfterFunc(f.bridge.ctx, stop)()
		var pause backoff
		for first := true; ; {
			wanted := true
			err := f.listen(ctx, req, c.outbox, func(granted wire.Filter) {
				if wanted = !granted.IsEmpty(); first {
					opened <- opening{granted: granted}
				} else {
					c.outbox.announce(granted)
				}
				first = false
			})
			if first {
				opened <- opening{err: err}
			}
			if first = false; !wanted || upstream.IsUnsupported(err) || !pause.wait(ctx) {
				return
			}
		}
	}()
	return opened, nil
}

// listen returns why the stream ended.
func (f *feed) listen(ctx context.Context, req *upstream.Request, outbox *mailbox, acknowledged func(wire.Filter)) error {
	reply, err := f.bridge.sendModern(ctx, req)
	if err != nil {
		return err
	}
	defer reply.Close()
	for next := reply.Messages(); ; {
		switch m, err := next(); {
		case err != nil:
			return err
		case m.Error != nil:
			return &upstream.ServerError{Status: reply.Status, Answer: m}
		case m.Kind == wire.Response:
			return upstream.Unanswered()
		case m.Method == wire.NotifyAcknowledged:
			acknowledged(wire.FilterOf(m).Intersect(f.filter))
		case f.filter.Admits(m):
			outbox.put(m.With(withoutMeta(m.Params.Or(wire.EmptyObject()), wire.MetaSubscription), "params"))
		}
	}
}
