package merge

import (
	"context"
	"slices"
	"strings"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// methodLocate is the gateway's own request for Locate. Like methodResolve, it takes a legacy client's question through the bridge.
const methodLocate = "mcp-gateway/locate"

// Locate returns the members that a request of req's client would pass, from g's own to the server. They end
// early if no member has the name. method is tools/call with a full name, prompts/get, or any other with a URI
// or a template. front is g with its bridge in front.
func (g *Merge) Locate(ctx context.Context, front upstream.Upstream, req *upstream.Request, method, name string) ([]string, error) {
	if members, isWhole := g.LocateBySettings(method, name); isWhole {
		return members, nil
	}
	if req.Modern {
		return g.locate(ctx, req, usedBy(method), name)
	}
	result, err := upstream.Call(ctx, front, req.Derive(methodLocate, wire.Object{"for": wire.String(method), "what": wire.String(name)}.Value()))
	return result.Get("members").Strings(), err
}

func (g *Merge) answerLocate(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
	params := req.Message.Params
	members, err := g.locate(ctx, req, usedBy(params.Get("for").Str()), params.Get("what").Str())
	if err != nil {
		return nil, err
	}
	return resultReply(req, wire.Object{"resultType": wire.String("complete"), "members": wire.StringArray(members)}.Value())
}

func (g *Merge) locate(ctx context.Context, req *upstream.Request, k kind, name string) ([]string, error) {
	var h home
	if k == resources {
		h = g.homes(ctx, req, name)[0]
	} else if m, err := choose(ctx, req, k, name, g.candidates(k, name, nil)); m != nil {
		h.member = m
		h.own, _ = m.ownName(k, name)
	} else if err != nil {
		h.err = unanswered(k, name, err)
	}
	switch {
	case h.member == nil && h.err == nil && !h.isNamed:
		return nil, g.refuseIfWithheld(req, k, name)
	case h.member == nil:
		return nil, h.err
	case h.member.Merge == nil:
		return []string{h.member.Name}, nil
	}
	rest, err := h.member.Merge.locate(ctx, req, k, h.own)
	return append([]string{h.member.Name}, rest...), err
}

// LocateBySettings is Locate as far as it goes without any member's list. isWhole says that it has reached a server.
func (g *Merge) LocateBySettings(method, name string) (members []string, isWhole bool) {
	h := g.namedHome(name)
	if k := usedBy(method); k != resources {
		if h.member = byPrefix(g.candidates(k, name, nil)); h.member != nil {
			h.own, _ = h.member.ownName(k, name)
		}
	} else if !h.isNamed && len(g.members) == 1 {
		h.member = g.members[0]
	}
	switch {
	case h.member == nil:
		return nil, false
	case h.member.Merge == nil:
		return []string{h.member.Name}, true
	}
	rest, isWhole := h.member.Merge.LocateBySettings(method, h.own)
	return append([]string{h.member.Name}, rest...), isWhole
}

// usedBy returns the kind of thing that a method names.
func usedBy(method string) kind {
	switch method {
	case wire.MethodCallTool:
		return tools
	case wire.MethodGetPrompt:
		return prompts
	}
	return resources
}

// Routes returns the members on the way to each server, as Locate gives them.
func (g *Merge) Routes() (all [][]string) {
	for _, p := range g.paths() {
		var names []string
		for _, m := range slices.Backward(p) {
			names = append(names, m.Name)
		}
		all = append(all, names)
	}
	return all
}

// Prefixes returns what the names of the tools behind these members begin with: in full, and as
// listed if that differs. It returns nil if they have no prefix.
func (g *Merge) Prefixes(members []string) []string {
	var full, listed strings.Builder
	for at := g; at != nil && len(members) > 0; members = members[1:] {
		m := at.member(members[0])
		if m == nil {
			break
		}
		if at = m.Merge; m.prefix != "" {
			full.WriteString(m.prefix)
			listed.WriteString(shortenPrefix(m.Prefix) + separator)
		}
	}
	if full.Len() == 0 {
		return nil
	}
	return slices.Compact([]string{full.String(), listed.String()})
}

// AllPrefixes returns the Prefixes of every server.
func (g *Merge) AllPrefixes() (all []string) {
	for _, members := range g.Routes() {
		all = append(all, g.Prefixes(members)...)
	}
	return all
}

// withMembers tells the access rules that an entry or an update came through m, after any members of m's own.
func (m *member) withMembers(object wire.Value) wire.Value {
	members := []string{m.Name}
	if m.Merge != nil {
		members = append(members, object.Get(wire.KeyMembers).Strings()...)
	}
	return object.WithoutKeys(wire.KeyMembers).With(wire.StringArray(members), wire.KeyMembers)
}
