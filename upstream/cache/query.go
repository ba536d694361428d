package cache

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
	"mcp-gateway/upstream/internal/leased"
)

const (
	maxLifetime = 24 * time.Hour
	// scopeLifetime is how long the store remembers that a result was not shared.
	scopeLifetime = 10 * time.Minute
)

// query is one request that the store may answer.
type query struct {
	*cache
	req *upstream.Request
	// shared is the key for everyone, and own the key for this caller's token.
	shared, own key
	// began is the count of changes when the fetch began.
	began uint32
}

func (c *cache) newQuery(req *upstream.Request) *query {
	m, client := req.Message, req.Message.Capabilities
	version, session := req.Header.Get(wire.HeaderVersion), ""
	if s := req.Session; s != nil {
		session = s.Target + " " + s.ID
		if s.Client != nil {
			version, client = s.Client.Version, s.Client.Capabilities
		} else if s.ID != "" {
			client = wire.String(session) // only the server knows this client's capabilities
		}
	}
	params := m.Params.Or(wire.EmptyObject()).Without("_meta")
	shared := keyOf(c.opts.Name, version, string(client.Canonical()), m.Method, string(params.Canonical()), req.HeaderKey())
	own := keyOf(string(shared[:]), req.Caller.Owner(), req.Caller.Token, session, req.Conversation)
	return &query{cache: c, req: req, shared: shared, own: own}
}

// await returns a stored result, after waiting for a fetch that may bring one.
// On a miss, finish releases any requests that wait for this one's fetch.
func (q *query) await(ctx context.Context) (found *entry, finish func(), err error) {
	for waited := nobody; ; {
		found, expected := q.lookup()
		if found != nil || expected == nobody || expected == waited {
			return found, func() {}, nil
		}
		f, finish := q.store.join(ctx, q.keyFor(expected))
		if finish != nil {
			// Another flight may have finished between the lookup and the join.
			if found, _ = q.lookup(); found != nil {
				finish()
			}
			return found, finish, nil
		}
		abandoned, err := f.wait(ctx)
		if err != nil {
			return nil, nil, err
		}
		if !abandoned {
			waited = expected
		}
	}
}

// lookup returns a stored result or else the scope that the next is likely to have.
func (q *query) lookup() (found *entry, expected scope) {
	changes := q.changes(q.req.Message)
	if e := q.store.find(q.shared, changes); e != nil {
		if expected = e.scope; e.result != nil {
			return e, expected
		}
	}
	if !q.req.Caller.IsAnonymous() {
		found = q.store.find(q.own, changes)
	}
	return found, q.narrow(expected)
}

// narrow returns the scope that a result gets, given the one that its server claims.
func (q *query) narrow(claimed scope) scope {
	if claimed == everyone && (q.opts.Personal || q.isInSession()) {
		claimed = oneToken
	}
	if claimed == oneToken && q.req.Caller.IsAnonymous() {
		return nobody
	}
	return claimed
}

func (q *query) isInSession() bool {
	return q.req.Session != nil && q.req.Session.ID != "" || q.opts.IsLegacy != nil && q.opts.IsLegacy()
}

func (q *query) keyFor(s scope) key {
	if s == everyone {
		return q.shared
	}
	return q.own
}

func (q *query) hit(e *entry) (*upstream.Reply, error) {
	return leased.Reply(q.req, len(e.result), func() (*upstream.Reply, error) {
		remaining := max(time.Until(e.expires).Milliseconds(), 0)
		return upstream.Answered(wire.NewResult(q.req.Message.ID, e.result.With(wire.Int(remaining), "ttlMs"))), nil
	})
}

// fetch asks the upstream, and stores the answer as it passes.
func (q *query) fetch(ctx context.Context, finish func()) (*upstream.Reply, error) {
	q.began = q.changes(q.req.Message)
	reply, err := q.pass(ctx, q.req)
	if err != nil {
		finish()
		return nil, err
	}
	reply.OnClose(finish)
	if err := hold(reply, min(q.req.Limits.MessageBytes, int(q.store.entries.GetMaximum()))); err != nil {
		reply.Close()
		return nil, err
	}
	if reply.Large != nil {
		q.rememberScope(nobody)
		finish()
	}
	reply.Observe(func(m *wire.Message) {
		if m.Kind == wire.Response {
			q.keep(reply.Status, m)
			finish()
		}
	})
	return reply, nil
}

func (q *query) keep(status int, answer *wire.Message) {
	if answer.Error != nil || status != http.StatusOK {
		// The pages that led to a cursor which the server refuses are of no more use.
		if answer.ErrorCode() == wire.CodeInvalidParams && q.req.Message.Params.Get("cursor").IsString() {
			q.invalidate(topicOf(q.req.Method()))
		}
		return
	}
	if q.changes(q.req.Message) != q.began {
		return
	}
	lifetime, claimed := hints(answer.Result)
	if claimed != everyone {
		q.rememberScope(claimed)
	}
	if s := q.narrow(claimed); s != nobody {
		e := &entry{result: answer.Result.Without("ttlMs"), scope: s, changes: q.began, expires: time.Now().Add(lifetime)}
		q.store.entries.Set(q.keyFor(s), e)
	} else {
		q.store.entries.Invalidate(q.own)
	}
}

// rememberScope keeps later requests from waiting for a fetch that they could not share.
func (q *query) rememberScope(s scope) {
	q.store.entries.Set(q.shared, &entry{scope: s, changes: q.began, expires: time.Now().Add(scopeLifetime)})
}

// hints reads how long and for whom a result may be kept. No scope means private.
func hints(result wire.Value) (lifetime time.Duration, claimed scope) {
	claimed = oneToken
	for name, value := range result.Members() {
		switch {
		case name == "ttlMs":
			lifetime = time.Duration(min(max(value.Int(), 0), maxLifetime.Milliseconds())) * time.Millisecond
		case name == "cacheScope" && value.Str() == "public":
			claimed = everyone
		case name == "resultType" && value.Str() != "complete":
			return 0, nobody
		}
	}
	if lifetime == 0 {
		return 0, nobody
	}
	return lifetime, claimed
}

// hold reads a Large reply whole if it fits. Unlike Reply.Whole, it lets one that
// does not fit stream on: caching must not make a request fail.
func hold(reply *upstream.Reply, limit int) error {
	if reply.Large == nil {
		return nil
	}
	const step = 32 << 10
	lease := &wire.Lease{Budget: reply.Limits.Budget}
	reply.OnClose(lease.Release)
	var held wire.Buffer
	reply.OnClose(held.Free)
	for piece := make([]byte, step); held.Len() <= limit && lease.Grow(step) == nil; {
		n, err := reply.Large.Read(piece)
		_, _ = held.Write(piece[:n])
		if lease.Shrink(step - n); errors.Is(err, io.EOF) {
			reply.Message, reply.Large = wire.Read(held.Take()), nil
			return nil
		}
		if err != nil {
			return err
		}
	}
	reply.Large = io.MultiReader(&held, reply.Large)
	return nil
}
