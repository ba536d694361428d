package merge

import (
	"context"
	"slices"
	"time"

	"mcp-gateway/internal/base/backoff"
	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
	"mcp-gateway/upstream/internal/fanin"
	"mcp-gateway/upstream/internal/leased"
)

// watchEvery is how often a stream looks for members that have returned.
const watchEvery = time.Second

// listen serves one stream over all members. It outlives any of theirs.
func (g *Merge) listen(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	wanted := wire.FilterOf(req.Message)
	// A URI with no known owner is in the filter of every member.
	return leased.Reply(req, (1+len(g.members))*wanted.Size()+g.askedBytes(req), func() (*upstream.Reply, error) {
		ctx, stream := fanin.NewStream(ctx, req)
		return stream.Reply(g.attach(ctx, req, stream, wanted.Intersect(wire.AllLists()), wanted.Resources).Value()), nil
	})
}

// HandOver moves the listen streams, now and from now on, to the merge that replaces g.
func (g *Merge) HandOver(next *Merge) {
	g.successor = next
	g.retire()
}

// attach feeds a stream from the members, and returns what they have agreed to.
func (g *Merge) attach(streamCtx context.Context, req *upstream.Request, stream *fanin.Stream, lists wire.Filter, uris []string) wire.Filter {
	ctx, detach := context.WithCancel(streamCtx)
	forget := context.AfterFunc(g.retired, func() {
		detach()
		g.successor.attach(streamCtx, req, stream, lists, uris)
		lists.Announce(stream.Notify)
	})
	context.AfterFunc(ctx, func() { forget() })
	if !lists.IsEmpty() {
		_, seen := g.memory.view(req).snapshot()
		go g.watch(ctx, req, stream, lists, seen)
	}

	// The acknowledgement promises that no change from then on is missed, so it
	// waits for the members' own.
	return lists.Union(fanin.Parallel(g.splitFilter(ctx, req, lists, uris), func(s memberFilter) wire.Filter {
		maxWait, cancel := context.WithTimeout(ctx, s.member.maxWait(discovery))
		defer cancel()
		granted, err := fanin.Follow(ctx, s.member.Upstream, req, s.filter, func(m *wire.Message) {
			s.member.activity.Add(1)
			stream.Notify(m)
		}).Await(maxWait)
		if err != nil && !fanin.IsDeclined(err) {
			granted = s.filter // the member may yet acknowledge
		}
		return granted
	})...)
}

// memberFilter is one member's part of a client's filter.
type memberFilter struct {
	member *member
	filter wire.Filter
}

// splitFilter gives a resource with no known owner to each member that may have it. That
// takes a second stream, since a server may refuse a whole request over one URI.
func (g *Merge) splitFilter(ctx context.Context, req *upstream.Request, lists wire.Filter, uris []string) (parts []memberFilter) {
	var a *resourceMap
	owned := map[*member][]string{}
	if len(uris) > 0 {
		a = g.resourceMap(ctx, req)
	}
	for _, uri := range uris {
		owner := a.owner(uri)
		owned[owner] = append(owned[owner], uri)
	}
	for _, m := range g.members {
		if filter := lists.Union(wire.Filter{Resources: owned[m]}); !filter.IsEmpty() {
			parts = append(parts, memberFilter{m, filter})
		}
		if unowned := owned[nil]; unowned != nil && slices.Contains(a.offering(), m) {
			parts = append(parts, memberFilter{m, wire.Filter{Resources: unowned}})
		}
	}
	return parts
}

// watch has missing lists fetched again, and tells the client when one is back.
func (g *Merge) watch(ctx context.Context, req *upstream.Request, stream *fanin.Stream, wanted wire.Filter, seen [kinds]int) {
	pause, due := backoff.Backoff{Min: watchEvery, Max: 4 * watchEvery}, time.Now()
	for backoff.Sleep(ctx, watchEvery) {
		missing, changes := g.memory.view(req).snapshot()
		switch {
		case len(missing) == 0:
			pause.Reset()
		case !time.Now().Before(due):
			for _, s := range missing {
				_ = s.renew(ctx, req, 0) // its outcome shows in a later snapshot
			}
			due = time.Now().Add(pause.Next())
		}
		wanted.Intersect(wire.Filter{
			ToolsChanged:     changes[tools] != seen[tools],
			PromptsChanged:   changes[prompts] != seen[prompts],
			ResourcesChanged: changes[resources] != seen[resources] || changes[templates] != seen[templates],
		}).Announce(stream.Notify)
		seen = changes
	}
}
