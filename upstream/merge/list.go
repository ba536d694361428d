package merge

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
	"mcp-gateway/upstream/internal/fanin"
	"mcp-gateway/upstream/internal/leased"
)

const (
	// maxNameLength is the longest name that the major model APIs take for a tool.
	maxNameLength = 64
	// maxTTL bounds a merged result's life, since a reload may add a member.
	maxTTL = time.Hour
	// maxCopiedBytes is the size up to which each client gets a copy of a list.
	maxCopiedBytes = 64 << 10
)

// list answers with one page, since many clients never ask for a second.
func (g *Merge) list(ctx context.Context, req *upstream.Request, k kind) (*upstream.Reply, error) {
	if cursor := req.Message.Params.Get("cursor"); !cursor.IsNothing() && string(cursor) != `""` {
		return failure(req, wire.CodeInvalidParams, "this cursor is not valid: the list has one page", nil), nil
	}
	if name, ok := req.Message.Params.Get(wire.ParamForTool).Text(); ok && req.Derived && k == tools {
		return g.listOne(ctx, req, name)
	}
	listings, release, err := g.gather(ctx, req, k)
	if err != nil {
		return nil, err
	}
	defer release()
	items, isFirst, releaseItems, err := g.join(req, k, listings)
	if err != nil {
		return nil, err
	}
	// The first request gets a whole message, from which the catalog learns the tools. While
	// that is being read, further requests read a large array in place.
	var reply *upstream.Reply
	if isFirst || len(items) <= maxCopiedBytes {
		result := g.hints(listings)
		result[k.list().Field] = items
		reply, err = resultReply(req, result.Value())
	}
	if reply == nil || err != nil {
		reply = inPlaceReply(req, g.hints(listings), k.list().Field, items)
	}
	reply.OnClose(releaseItems)
	return reply, nil
}

// listOne lists only the named tool, from the member that a call of it would reach.
func (g *Merge) listOne(ctx context.Context, req *upstream.Request, name string) (*upstream.Reply, error) {
	m, err := choose(ctx, req, tools, name, g.candidates(tools, name, nil))
	if m == nil {
		return unknown(req, tools, name, err)
	}
	o := source{m, tools}.fetch(ctx, req)
	if o.err != nil {
		return nil, o.err
	}
	defer o.release()
	result, found := g.hints([]*listing{o.listing}), wire.Array()
	own, _ := m.ownName(tools, name)
	if i := slices.Index(o.listing.keys, own); i >= 0 {
		found = wire.Array(o.listing.items[i].With(wire.String(name), "name"))
	}
	result[tools.list().Field] = found
	return resultReply(req, result.Value())
}

// join returns the array of all members' entries. Requests with equal listings share it.
func (g *Merge) join(req *upstream.Request, k kind, listings []*listing) (items wire.Value, isFirst bool, release func(), err error) {
	hash, size := sha256.New(), 0
	reserved := make([]*index, len(listings))
	for i, l := range listings {
		if l != nil {
			fmt.Fprintf(hash, "listed %x", l.digest)
			size += l.size + len(l.items)*len(g.members[i].prefix)
		} else if reserved[i] = (source{g.members[i], k}).known(req); reserved[i] != nil {
			fmt.Fprintf(hash, "reserved %x", reserved[i].digest)
		}
		fmt.Fprint(hash, ";")
	}
	items, release, err = g.memory.merged.acquire(digest(hash.Sum(nil)), req.Limits.Budget, size, func() wire.Value {
		isFirst = true
		var items []wire.Value
		owners := map[string]*member{}
		for i, m := range g.members {
			if listings[i] == nil {
				m.reserve(k, reserved[i], owners)
			} else {
				items = append(items, m.entries(k, listings[i], owners)...)
			}
		}
		return wire.Array(items...)
	})
	return items, isFirst, release, err
}

// inPlaceReply adds items to result as the reply is read, so that a slow client holds no copy of them.
func inPlaceReply(req *upstream.Request, result wire.Object, field string, items wire.Value) *upstream.Reply {
	envelope := wire.NewResult(req.Message.ID, result.Value()).Raw // result is its last member
	head := fmt.Appendf(nil, "%s,%s:", envelope[:len(envelope)-len("}}")], wire.String(field))
	reply := &upstream.Reply{Status: http.StatusOK, Large: io.MultiReader(bytes.NewReader(head), bytes.NewReader(items), strings.NewReader("}}")), Limits: req.Limits}
	reply.Limits.MessageBytes = len(head) + len(items) + len("}}") // the limit holds for each member, not for their sum
	return reply
}

func resultReply(req *upstream.Request, result wire.Value) (*upstream.Reply, error) {
	return leased.Reply(req, len(result), func() (*upstream.Reply, error) { return upstream.Answered(wire.NewResult(req.Message.ID, result)), nil })
}

// gather returns each member's listing, or nil for one that is left out. They are counted until release is called.
func (g *Merge) gather(ctx context.Context, req *upstream.Request, k kind) (listings []*listing, release func(), err error) {
	outcomes := fanin.Parallel(g.members, func(m *member) outcome { return source{m, k}.fetch(ctx, req) })
	release = func() {
		for _, o := range outcomes {
			if o.err == nil {
				o.release()
			}
		}
	}
	listings = make([]*listing, len(outcomes))
	for i, o := range outcomes {
		if o.err == nil {
			listings[i] = o.listing
		} else if isOutOfMemory(o.err) { // any other failure is the member's, and has been reported
			err = o.err
		}
	}
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		release()
		return nil, nil, err
	}
	// A member that has answered may have recovered, so its missing lists are fetched again.
	missing, _ := g.memory.view(req).snapshot()
	for _, s := range missing {
		if listings[slices.Index(g.members, s.member)] != nil {
			_ = s.renew(ctx, req, 0)
		}
	}
	return listings, release, nil
}

// hints returns a result with the caching hints that hold for all of the listings.
func (g *Merge) hints(listings []*listing) wire.Object {
	ttlMs, scope := maxTTL.Milliseconds(), "public"
	for _, l := range listings {
		if l == nil || !l.public || g.memory.personal {
			scope = "private"
		}
		if l == nil {
			ttlMs = 0
		} else {
			ttlMs = min(ttlMs, max(l.ttlMs-time.Since(l.received).Milliseconds(), 0))
		}
	}
	return wire.Object{"resultType": wire.String("complete"), "ttlMs": wire.Int(ttlMs), "cacheScope": wire.String(scope)}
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
	kept := make(map[string]wire.Value, len(l.items))
	for i, item := range l.items {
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
