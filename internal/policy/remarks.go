package policy

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"mcp-gateway/internal/wire"
)

// A remark is text that a server sends beside a result, or in place of one. The hooks are shown it in the
// shape of a result, so that a policy which was written for results judges it too.
type remark string

// These are the values of context.part.
const (
	errorRemark        remark = "error"
	progressRemark     remark = "progress"
	logRemark          remark = "log"
	questionRemark     remark = "question"
	statusRemark       remark = "status"
	notificationRemark remark = "notification"
)

// blockOverhead is at least what one text adds to a result, besides itself.
const blockOverhead = 64

// judgeUnasked takes a server's notification or request.
func (r *review) judgeUnasked(ctx context.Context, m *wire.Message, copies *wire.Lease) (*wire.Message, error) {
	o, kind, path := r.origin, notificationRemark, []string{"params"}
	switch m.Method {
	case wire.NotifyProgress:
		kind, path = progressRemark, append(path, "message")
	case wire.NotifyLog: // it names no call, and a server on stdio may have meant any of the session's
		o, kind, path = r.forEveryHook(m.Method), logRemark, append(path, "data")
	case wire.NotifyTaskStatus:
		o, kind, path = r.forEveryHook(m.Method), statusRemark, append(path, "statusMessage")
	case wire.MethodElicit, wire.MethodSample:
		kind = questionRemark
	default:
		if m.Kind == wire.Request || r.request.IsStanding() {
			return m, nil
		}
	}
	if r.request.IsStanding() {
		o = r.forEveryHook(m.Method)
	}
	judged, err := r.judgeAt(ctx, o, kind, m.Raw, path, copies)
	if err != nil || slices.Equal(judged, m.Raw) {
		return m, err
	}
	return wire.ReadExact(judged), nil
}

// forEveryHook is the origin of what cannot be tied to one call. Only a hook that is for other callers is left out.
func (r *review) forEveryHook(method string) *origin {
	o := *cmp.Or(r.origin, &origin{Method: method})
	o.Hooks = nil
	for _, h := range r.hooks.Result {
		if h.Match.Includes(r.request.Caller) {
			o.Hooks = append(o.Hooks, h.ID)
		}
	}
	return &o
}

// judgeProgress takes what a call says before it has a result: a task's state, or the questions of a round.
// A status that is withheld is left out, since the task goes on.
func (r *review) judgeProgress(ctx context.Context, o *origin, state wire.Value, copies *wire.Lease) (wire.Value, error) {
	judged, err := r.judgeAt(ctx, o, statusRemark, state, []string{"statusMessage"}, copies)
	if wire.HasReason(err, wire.ReasonWithheld) {
		judged, err = state.WithoutKeys("statusMessage"), nil
	}
	if err != nil {
		return nil, err
	}
	return r.judgeAt(ctx, o, questionRemark, judged, []string{"inputRequests"}, copies)
}

// judgeTaskList takes the result of tasks/list, which does not say whose calls made the tasks.
func (r *review) judgeTaskList(ctx context.Context, m *wire.Message, copies *wire.Lease) (*wire.Message, error) {
	o, tasks := r.forEveryHook(wire.MethodListTasks), []wire.Value(nil)
	for task := range m.Result.Get("tasks").Elements() {
		judged, err := r.judgeProgress(ctx, o, task, copies)
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, judged)
	}
	return m.With(wire.Array(tasks...), "result", "tasks"), nil
}

// judgeAt returns whole, with the remark at path as the hooks allow it.
func (r *review) judgeAt(ctx context.Context, o *origin, kind remark, whole wire.Value, path []string, copies *wire.Lease) (wire.Value, error) {
	if o == nil || o.Hooks == nil || whole == nil {
		return whole, nil
	}
	if len(path) == 0 {
		return r.judgeRemark(ctx, o, kind, whole, copies)
	}
	whole = whole.WithOne(path[0]) // or the client might read a second one, which no hook has seen
	part := whole.Get(path[0])
	judged, err := r.judgeAt(ctx, o, kind, part, path[1:], copies)
	if err != nil || slices.Equal(judged, part) {
		return whole, err
	}
	return whole.With(judged, path[0]), nil
}

// judgeRemark shows each string of said as one text of a result. A hook's edits go back into those strings.
func (r *review) judgeRemark(ctx context.Context, o *origin, kind remark, said wire.Value, copies *wire.Lease) (wire.Value, error) {
	count := 0
	for range stringsIn(said) {
		count++
	}
	if count == 0 {
		return said, nil
	}
	if err := copies.GrowIfLarge(4*len(said) + 2*count*blockOverhead); err != nil {
		return nil, err
	}
	shape := shapeOf(o.Method)
	blocks := make([]wire.Value, 0, count)
	for start, end := range stringsIn(said) {
		blocks = append(blocks, shape.empty.With(said[start:end], shape.text...))
	}
	shown := wire.Object{shape.list: wire.Array(blocks...), "structuredContent": wire.Object{string(kind): said}.Value()}
	if kind == errorRemark {
		shown["isError"] = wire.Bool(true)
	}
	result, err := r.ask(ctx, o, kind, shown.Value(), copies)
	if err != nil {
		return nil, err
	}
	blocks = slices.AppendSeq(blocks[:0], result.Get(shape.list).Elements())
	edited, done := make(wire.Value, 0, len(said)), 0
	for start, end := range stringsIn(said) {
		if len(blocks) == 0 || !blocks[0].Get(shape.text...).IsString() {
			return nil, withheld("a hook has removed some of its text")
		}
		edited, done, blocks = append(append(edited, said[done:start]...), blocks[0].Get(shape.text...)...), end, blocks[1:]
	}
	return append(edited, said[done:]...), nil
}

// resultShape is where a method's result has its texts.
type resultShape struct {
	list  string
	empty wire.Value
	text  []string
}

func shapeOf(method string) resultShape {
	switch method {
	case wire.MethodReadResource:
		return resultShape{"contents", wire.EmptyObject(), []string{"text"}}
	case wire.MethodGetPrompt:
		return resultShape{"messages", wire.Value(`{"role":"user","content":{"type":"text"}}`), []string{"content", "text"}}
	}
	return resultShape{"content", wire.Value(`{"type":"text"}`), []string{"text"}}
}

// stringsIn yields the place of each string in v that is not a key.
func stringsIn(v wire.Value) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		for start, end := v.Token(0); start < len(v); {
			nextStart, nextEnd := v.Token(end)
			if v[start] == '"' && !slices.Contains(v[end:nextStart], ':') && !yield(start, end) {
				return
			}
			start, end = nextStart, nextEnd
		}
	}
}
