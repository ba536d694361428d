package bridge

import (
	"context"
	"io"
	"maps"
	"net/http"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// streamPatience is how long a stream's opening waits for the other side's, so
// that a change made right after it is not missed.
const streamPatience = time.Second

// stream is a legacy client's GET stream. If it has several, each message goes to one.
type stream struct {
	conversation *conversation
	ctx          context.Context //nolint:containedctx // it is read after Send returns
	stop         context.CancelCauseFunc
	// own are the events of the legacy server that holds the session, if one does.
	own chan wire.Event
}

// stream serves the GET of a session that the gateway answered itself.
func (t toModern) stream(ctx context.Context, req *upstream.Request, c *conversation, release func()) *upstream.Reply {
	s := c.openStream(ctx, req, &feed{bridge: t.Bridge, filter: allLists()})
	forget := context.AfterFunc(t.ctx, func() { s.stop(io.EOF) })
	reply := s.reply(release)
	reply.OnClose(func() { forget() })
	return reply
}

// hostStream adds the updates of other upstreams to a legacy server's own stream.
func (t toModern) hostStream(ctx context.Context, req *upstream.Request, c *conversation, release func()) (*upstream.Reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	own, err := t.passLegacy(ctx, req)
	if err != nil || own.Events == nil && own.Status != http.StatusMethodNotAllowed {
		cancel()
		release()
		return own, err
	}
	s := c.openStream(ctx, req, nil)
	go func() {
		defer own.Close()
		for own.Events != nil {
			event, err := own.Events.Next()
			if err != nil {
				s.stop(err)
				return
			}
			select {
			case s.own <- event:
			case <-s.ctx.Done():
				return
			}
		}
	}()
	reply := s.reply(release)
	reply.Header, reply.Target = own.Header, own.Target
	reply.OnClose(cancel)
	return reply, nil
}

// openStream starts the client's feeds again, with home's added to them.
func (c *conversation) openStream(ctx context.Context, req *upstream.Request, home *feed) *stream {
	s := &stream{conversation: c, own: make(chan wire.Event)}
	s.ctx, s.stop = context.WithCancelCause(ctx)
	c.settled.Store(true)
	c.feeding.Lock()
	defer c.feeding.Unlock()

	c.mu.Lock()
	c.streams++
	feeds := maps.Clone(c.feeds)
	c.mu.Unlock()

	if home != nil {
		home.filter = home.filter.Union(c.filterOn(home.bridge.opts.Name))
		feeds[home.bridge.opts.Name] = home
	}
	var openings []<-chan opening
	for _, f := range feeds {
		opened, err := c.start(&feed{bridge: f.bridge, filter: f.filter}, req)
		if err != nil {
			s.stop(err) // so that the client opens another, and does not wait on a silent one
			break
		}
		openings = append(openings, opened)
	}
	patience, cancel := context.WithTimeout(ctx, streamPatience)
	defer cancel()
	for _, opened := range openings {
		select {
		case <-opened:
		case <-patience.Done():
		}
	}
	return s
}

func (s *stream) reply(release func()) *upstream.Reply {
	reply := upstream.Streamed(s.next)
	reply.OnClose(s.close)
	reply.OnClose(release)
	return reply
}

func (s *stream) next() (wire.Event, error) {
	for outbox := s.conversation.outbox; ; {
		if s.ctx.Err() != nil {
			outbox.ring() // the token may have been meant for another stream
			return wire.Event{}, context.Cause(s.ctx)
		}
		if m := outbox.take(); m != nil {
			return wire.MessageEvent(m), nil
		}
		select {
		case event := <-s.own:
			return event, nil
		case <-s.conversation.ctx.Done():
			return wire.Event{}, io.EOF
		case <-outbox.wake:
		case <-s.ctx.Done():
		}
	}
}

// close rests the feeds, since many clients leave without a DELETE.
func (s *stream) close() {
	s.stop(nil)
	c := s.conversation
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.streams--; c.streams == 0 {
		for _, f := range c.feeds {
			f.stop()
		}
	}
}
