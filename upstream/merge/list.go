package merge

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
	"mcp-gateway/upstream/internal/fanin"
)

const (
	// maxNameLength is the longest name that the major model APIs take for a tool.
	maxNameLength = 64
	// maxTTL bounds a merged result's life, since a reload may add a member.
	maxTTL = time.Hour
)

// list answers with one page, since many clients never ask for a second.
func (g *Merge) list(ctx context.Context, req *upstream.Request, k kind) (*upstream.Reply, error) {
	if cursor := req.Message.Params.Get("cursor"); !cursor.IsNothing() && string(cursor) != `""` {
		return failure(req, wire.CodeInvalidParams, "this cursor is not valid: the list has one page", nil), nil
	}
	listings, err := g.gather(ctx, req, k)
	if err != nil {
		return nil, err
	}
	var items []wire.Value
	owners := map[string]*member{}
	for i, m := range g.members {
		if listings[i] == nil {
			m.reserve(k, source{m, k}.known(req), owners)
		} else {
			items = append(items, m.entries(k, listings[i], owners)...)
		}
	}
	return g.answer(req, listings, wire.Object{k.list().Field: wire.Array(items...)}), nil
}

// gather returns each member's listing, or nil for one that is left out.
func (g *Merge) gather(ctx context.Context, req *upstream.Request, k kind) ([]*listing, error) {
	listings := fanin.Parallel(g.members, func(m *member) *listing {
		l, _ := source{m, k}.fetch(ctx, req) // fetch has reported any failure
		return l
	})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// A member that has answered may have recovered, so its missing lists are fetched again.
	missing, _ := g.memory.view(req).snapshot()
	for _, s := range missing {
		if listings[slices.Index(g.members, s.member)] != nil {
			_ = s.renew(ctx, req, 0)
		}
	}
	return listings, nil
}

// answer adds the caching hints that hold for all of the listings.
func (g *Merge) answer(req *upstream.Request, listings []*listing, result wire.Object) *upstream.Reply {
	ttlMs, scope := maxTTL.Milliseconds(), "public"
	for _, l := range listings {
		if l == nil || !l.Public || g.memory.personal {
			scope = "private"
		}
		if l == nil {
			ttlMs = 0
		} else {
			ttlMs = min(ttlMs, max(l.TTLMs-time.Since(l.received).Milliseconds(), 0))
		}
	}
	result["resultType"], result["ttlMs"], result["cacheScope"] = wire.String("complete"), wire.Int(ttlMs), wire.String(scope)
	return upstream.Answered(wire.NewResult(req.Message.ID, result.Value()))
}

// reserve keeps a missing member's names from passing to another, where the same
// call would run another tool.
func (m *member) reserve(k kind, last *index, owners map[string]*member) {
	if last == nil {
		return
	}
	for own := range last.keys {
		name := m.outerName(k, own)
		if reached, ok := m.ownName(k, name); ok && reached == own && owners[name] == nil {
			owners[name] = m
		}
	}
}

// entries returns the member's items as clients see them, less those whose names
// are taken. They are sorted, so that the order holds whatever the member's is.
func (m *member) entries(k kind, l *listing, owners map[string]*member) []wire.Value {
	var faults []string
	fault := func(own, format string, args ...any) {
		faults = append(faults, fmt.Sprintf("the %s %s ", k.noun(), wire.Quote(own))+fmt.Sprintf(format, args...))
	}
	kept := make(map[string]wire.Value, len(l.Items))
	for i, item := range l.Items {
		own := l.keys[i]
		name := m.outerName(k, own)
		switch reached, _ := m.ownName(k, name); {
		case !m.keeps(k, own), owners[name] == m && reached == own: // left out, or on two pages
		case own == "":
			fault(own, "is left out: it has no %s", k.list().Key)
		case reached != own:
			fault(own, "is left out: rename gives %s to %s", wire.Quote(name), wire.Quote(reached))
		case owners[name] != nil:
			fault(own, "is left out: the member %s has %s too, and comes first", owners[name].Name, wire.Quote(name))
		default:
			if k.isNamed() && utf8.RuneCountInString(name) > maxNameLength {
				fault(own, "is named %s, over the %d characters that many clients take (prefix, rename)", wire.Quote(name), maxNameLength)
			}
			if name != own {
				item = item.With(wire.String(name), "name")
			}
			owners[name], kept[name] = m, item
		}
	}
	for own := range m.Rename {
		if k == tools && (!m.keeps(k, own) || !slices.Contains(l.keys, own)) {
			fault(own, "is in rename, but not among the member's tools")
		}
	}
	slices.Sort(faults)
	m.report.setFaults(k, slices.Compact(faults))

	items := make([]wire.Value, 0, len(kept))
	for _, name := range slices.Sorted(maps.Keys(kept)) {
		items = append(items, kept[name])
	}
	return items
}
