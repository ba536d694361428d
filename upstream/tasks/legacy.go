package tasks

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"

	"github.com/maypok86/otter/v2"

	"mcp-gateway/internal/base/bounded"
	"mcp-gateway/internal/base/seal"
	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// A legacy server should keep a task for whoever made it, but behind the gateway it cannot tell callers apart,
// and many keep all sessions' tasks together. So on a shared gateway these ids are sealed too.

const (
	metaRelatedTask = "io.modelcontextprotocol/related-task"
	knownBytes      = 16 << 20
)

// Known has the sealed id of each legacy task that has lately passed through this process. Lists and notifications
// name tasks by the server's ids, and only this says whose those are. No task depends on it for its result.
type Known struct {
	ids bounded.Map[[sha256.Size]byte, wire.Value]
}

// NewKnown makes an empty table.
func NewKnown() *Known {
	return &Known{bounded.New(otter.Options[[sha256.Size]byte, wire.Value]{
		MaximumWeight: knownBytes,
		Weigher:       func(_ [sha256.Size]byte, id wire.Value) uint32 { return uint32(len(id) + wire.MessageOverhead) },
	})}
}

// legacyCall translates the task ids of one request and its reply.
type legacyCall struct {
	keys  *seal.Keys
	known *Known
	req   *upstream.Request
	// from is the server that answers.
	from home
	// named is the server's id for the task that the request names, and sealed is the client's.
	named  string
	sealed wire.Value
}

func (t *tasks) sendLegacy(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	m := req.Message
	mayCreate := req.Verb == http.MethodGet || req.IsCall() && !m.Params.Get("task").IsNothing() // a GET may resume the call
	namesTask := m != nil && (wire.NameKey(m.Method) == "taskId" || relatedTask(m) != nil)
	if !mayCreate && !namesTask && req.Method() != wire.MethodListTasks {
		return t.Next.Send(ctx, req)
	}
	c, next, out := &legacyCall{keys: t.Keys, known: t.Known, req: req}, t.Next, req
	if namesTask {
		var err error
		if out, err = c.unseal(t); err != nil {
			return nil, err
		}
	}
	if req.IsCall() && m.Method == wire.MethodListTasks {
		return c.list(ctx, t, out)
	}
	if req.IsCall() && wire.NameKey(m.Method) == "taskId" {
		next = t.Leaf(c.from.Upstream)
	}
	reply, err := next.Send(ctx, out)
	if err != nil {
		return nil, err
	}
	c.from = home{cmp.Or(reply.Upstream, c.from.Upstream, t.Name), reply.Target}
	if req.Verb == http.MethodGet {
		reply.EditEvents(c.inbound)
		return reply, nil
	}
	return edited(reply, c.inbound)
}

// relatedTask returns the id of the task that a message says it belongs to, or nil.
func relatedTask(m *wire.Message) wire.Value {
	return m.Meta.Or(m.Result.Get("_meta")).Get(metaRelatedTask)
}

func withRelatedTask(m *wire.Message, id wire.Value) *wire.Message {
	member := "params"
	if m.Kind == wire.Response {
		member = "result"
	}
	return m.With(wire.Object{"taskId": id}.Value(), member, "_meta", metaRelatedTask)
}

// unseal returns the request with the server's own ids. Only a response or a
// notification may name a task that is not sealed: one that the client runs itself.
func (c *legacyCall) unseal(t *tasks) (*upstream.Request, error) {
	m := c.req.Message
	open := func(sealed wire.Value) (wire.Value, error) {
		task, err := t.open(c.req, sealed.Str())
		if err == nil {
			c.from, c.named, c.sealed = task.Home, task.ID, sealed
			c.known.ids.Set(c.key(task.ID), sealed)
		}
		return wire.String(task.ID), err
	}
	if related := relatedTask(m); related != nil {
		if id, err := open(related.Get("taskId")); err == nil {
			m = withRelatedTask(m, id)
		} else if c.req.IsCall() {
			return nil, err
		}
	}
	if wire.NameKey(m.Method) != "taskId" {
		return c.req.WithMessage(m), nil
	}
	id, err := open(m.Params.Get("taskId"))
	if err != nil {
		return nil, err
	}
	out := c.req.WithMessage(m.With(id, "params", "taskId"))
	if out.Session == nil || out.Session.ID == "" { // a session has its target
		out.Target = c.from.Target
	}
	return out, nil
}

// key keeps anonymous callers apart by their sessions, since they are all one subject.
func (c *legacyCall) key(id string) [sha256.Size]byte {
	session := ""
	if c.req.Caller.IsAnonymous() && c.req.Session != nil {
		session = c.req.Session.ID
	}
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", binding(c.req), session, c.from, id))
}

// clientID returns nil unless the task is known to be the caller's.
func (c *legacyCall) clientID(id wire.Value) wire.Value {
	if !id.IsString() {
		return nil
	}
	if c.sealed != nil && id.Str() == c.named {
		return c.sealed
	}
	sealed, _ := c.known.ids.GetIfPresent(c.key(id.Str()))
	return sealed
}

func (c *legacyCall) inbound(m *wire.Message) *wire.Message {
	if made := m.Result.Get("task", "taskId"); made.IsString() && c.req.Method() != wire.MethodTaskResult {
		sealed, err := seal.Seal(c.keys, ticket{c.from, made.Str()}, binding(c.req)...)
		if err != nil {
			_, m = wire.AsRefusal(err).Answer(m.ID)
			return m
		}
		c.known.ids.Set(c.key(made.Str()), wire.String(sealed))
		m = m.With(wire.String(sealed), "result", "task", "taskId")
	}
	if id := c.clientID(m.Result.Get("taskId")); id != nil {
		m = m.With(id, "result", "taskId")
	}
	if id := c.clientID(relatedTask(m).Get("taskId")); id != nil {
		m = withRelatedTask(m, id)
	}
	if m.Method != wire.NotifyTaskStatus {
		return m
	}
	if id := c.clientID(m.Params.Get("taskId")); id != nil {
		return m.With(id, "params", "taskId")
	}
	return nil // a client may not rely on these, and polls
}

// list asks under an id of the gateway's own, so that the client cannot have the whole list sent on another stream.
func (c *legacyCall) list(ctx context.Context, t *tasks, req *upstream.Request) (*upstream.Reply, error) {
	reply, err := upstream.Ask(ctx, t.Next, req.Derive(wire.MethodListTasks, req.Message.Params))
	if err != nil {
		return nil, err
	}
	c.from = home{cmp.Or(reply.Upstream, t.Name), reply.Target}
	if reply.Message.Result == nil {
		reply.Message = reply.Message.With(req.Message.ID, "id")
		return reply, nil
	}
	var own []wire.Value
	for task := range reply.Message.Result.Get("tasks").Elements() {
		if id := c.clientID(task.Get("taskId")); id != nil {
			own = append(own, task.With(id, "taskId"))
		}
	}
	reply.Message = wire.NewResult(req.Message.ID, reply.Message.Result.WithOne("tasks").With(wire.Array(own...), "tasks"))
	return reply, nil
}
