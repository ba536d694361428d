package merge

import (
	"context"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yosida95/uritemplate/v3"

	"mcp-gateway/internal/base/refresh"
	"mcp-gateway/upstream"
	"mcp-gateway/upstream/internal/fanin"
)

// Templates past these bounds match nothing, and their resources are found by asking.
const (
	maxTemplates     = 1000
	maxTemplateBytes = 1000
)

// index is what routing needs of a listing.
type index struct {
	// keys are the member's own names, URIs or templates or, of a discovery, its capabilities.
	keys     map[string]bool
	patterns func() []*regexp.Regexp
	due      time.Time
}

func newIndex(k kind, l *listing) *index {
	x := &index{keys: make(map[string]bool, len(l.keys)), due: time.Now().Add(l.Lifetime())}
	for _, key := range l.keys {
		x.keys[key] = true
	}
	switch keys := l.keys; k {
	case templates:
		x.patterns = sync.OnceValue(func() []*regexp.Regexp { return compile(keys[:min(len(keys), maxTemplates)]) })
	case discovery:
		for capability := range l.Items[0].Get("capabilities").Members() {
			x.keys[capability] = true
		}
	default:
	}
	return x
}

func compile(templates []string) (patterns []*regexp.Regexp) {
	for _, text := range templates {
		if len(text) > maxTemplateBytes {
			continue
		}
		if template, err := uritemplate.New(text); err == nil {
			patterns = append(patterns, template.Regexp())
		}
	}
	return patterns
}

// has reports whether the member listed key. A nil index has nothing.
func (x *index) has(key string) bool { return x != nil && x.keys[key] }

// covers reports whether uri is one of the index's templates, or fits one.
func (x *index) covers(uri string) bool {
	return x.has(uri) || x != nil && slices.ContainsFunc(x.patterns(), func(p *regexp.Regexp) bool { return p.MatchString(uri) })
}

// slot holds the index of a source. Every list that a client fetches renews it,
// and a failure leaves it as it was, so that a dead member keeps its names.
type slot struct {
	latest atomic.Pointer[index]
	// fetches paces those that no client asked for.
	fetches refresh.Value[struct{}]
}

// index returns the source's index, or nil if it has never answered. It waits only
// for a first one, and not for a source that is known to be missing.
func (s source) index(ctx context.Context, req *upstream.Request) *index {
	slot := s.member.memory.slot(s, req)
	x := slot.latest.Load()
	if x != nil && time.Now().Before(x.due) {
		return x
	}
	var maxWait time.Duration
	if x == nil && !s.member.memory.view(req).isMissing(s) {
		maxWait = s.member.Timeout
	}
	_, _ = slot.fetches.Get(ctx, maxWait, s.refetch(req, false)) // fetch has reported any failure
	return slot.latest.Load()
}

// known returns the source's index, or nil, and fetches nothing.
func (s source) known(req *upstream.Request) *index {
	return s.member.memory.slot(s, req).latest.Load()
}

// renew has the source fetched again, unless it was a moment ago.
func (s source) renew(ctx context.Context, req *upstream.Request, maxWait time.Duration) error {
	_, err := s.member.memory.slot(s, req).fetches.Renew(ctx, maxWait, time.Now().Add(time.Nanosecond), s.refetch(req, true))
	return err
}

func (s source) refetch(req *upstream.Request, fresh bool) refresh.Fetch[struct{}] {
	// Not req itself, which would keep a call's arguments for as long as the fetch runs.
	asker := req.Derive(s.kind.list().Method, nil)
	asker.Fresh = fresh
	return func(ctx context.Context) (struct{}, time.Duration, error) {
		_, err := s.fetch(ctx, asker)
		return struct{}{}, 0, err
	}
}

// indexes returns each member's index, in their order. Those that have to be
// waited for are fetched in parallel.
func indexes(ctx context.Context, req *upstream.Request, k kind, members []*member) []*index {
	found := make([]*index, len(members))
	for i, m := range members {
		if found[i] = (source{m, k}).known(req); found[i] == nil || !time.Now().Before(found[i].due) {
			return fanin.Parallel(members, func(m *member) *index { return source{m, k}.index(ctx, req) })
		}
	}
	return found
}
