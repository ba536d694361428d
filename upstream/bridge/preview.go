package bridge

import (
	"bytes"
	"context"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

const (
	// slowStart is the start-up time past which a launched server gets a preview.
	slowStart = 2 * time.Second
	// previewPatience is how long a process outlasts its client in order to give one.
	previewPatience = time.Minute
)

// preview is what a slow server's last process offered before any call had reached
// it. Each client has a process of its own, and sees this while that one starts.
type preview struct {
	welcome wire.Value
	lists   map[string]wire.Value // by method
}

// covers reports whether the preview, which may be nil, can answer m.
func (p *preview) covers(m *wire.Message) bool {
	switch {
	case p == nil:
		return false
	case m.Method == wire.MethodListen:
		return wire.FilterOf(m).Resources == nil
	}
	return m.Method == wire.MethodDiscover || p.lists[m.Method] != nil && m.Params.Get("cursor") == nil
}

func (t toLegacy) servePreview(ctx context.Context, req *upstream.Request, s *session, release func()) (*upstream.Reply, error) {
	m, p := req.Message, s.preview
	if m.Method == wire.MethodListen {
		l := &listener{toLegacy: t, req: req, notes: newMailbox(), session: s, release: release, granted: wire.FilterOf(m).Intersect(allLists())}
		s.addListener(l)
		return l.reply(ctx, ""), nil
	}
	defer release()
	if list, isList := wire.ListOf(m.Method); isList {
		return upstream.Answered(modernAnswer(wire.NewResult(m.ID, wire.Object{list.Field: p.lists[m.Method]}.Value()), m, p.welcome.Get("serverInfo"))), nil
	}
	capabilities := crossing(p.welcome.Get("capabilities"))
	for _, feature := range [...]string{"tools", "prompts", "resources"} {
		if capabilities.Get(feature) != nil {
			capabilities = capabilities.With(wire.Bool(true), feature, "listChanged")
		}
	}
	return upstream.Answered(discovery(m, p.welcome, capabilities)), nil
}

// renewPreview runs between the handshake and the first call. It returns the lists
// that differ from the preview which the session's client may have seen.
func (s *session) renewPreview(ctx context.Context, took time.Duration) (changed wire.Filter) {
	b := s.key.bridge
	slow := b.opts.Stdio && (b.slowProbe.Swap(false) || took > slowStart)
	if !slow {
		if b.preview.Store(nil); s.preview == nil {
			return changed
		}
	}
	ctx, cancel := context.WithTimeout(ctx, courtesy)
	defer cancel()
	p := &preview{welcome: s.welcome, lists: map[string]wire.Value{}}
	for _, list := range wire.Lists() {
		if s.welcome.Get("capabilities", list.Capability()) == nil {
			continue
		}
		if listing, err := upstream.List(ctx, upstream.Func(b.pass), s.request(nil), list); err == nil {
			p.lists[list.Method] = wire.Array(listing.Items...)
		}
	}
	if slow {
		b.preview.Store(p)
	}
	differs := func(method string) bool {
		return s.preview != nil && !bytes.Equal(s.preview.lists[method], p.lists[method])
	}
	return wire.Filter{
		ToolsChanged: differs(wire.MethodListTools), PromptsChanged: differs(wire.MethodListPrompts),
		ResourcesChanged: differs(wire.MethodListResources) || differs(wire.MethodListTemplates),
	}
}

// finishPreview lets a first process finish its start. Clients that come and go
// faster than that would otherwise never see the server.
func (s *session) finishPreview() {
	if s.key.bridge.opts.Stdio && s.launching.Load() && s.key.bridge.preview.Load() == nil {
		select {
		case <-s.opened:
		case <-time.After(previewPatience):
		}
	}
}

func allLists() wire.Filter {
	return wire.Filter{ToolsChanged: true, PromptsChanged: true, ResourcesChanged: true}
}
