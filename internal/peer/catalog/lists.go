package catalog

import (
	"bytes"
	"iter"
	"time"

	"github.com/maypok86/otter/v2"

	"mcp-gateway/internal/base/bounded"
	"mcp-gateway/internal/base/identity"
	"mcp-gateway/internal/base/refresh"
	"mcp-gateway/internal/wire"
)

const (
	// maxListBytes bounds the memory of one list, and maxToolBytes the definition of one tool.
	maxListBytes = 32 << 20
	maxToolBytes = 4 << 20
	// maxPersonalBytes bounds the lists of all callers together. Each counts as at least minListBytes.
	maxPersonalBytes = 64 << 20
	minListBytes     = 64 << 10
	callerIdle       = 10 * time.Minute
	// maxLeftOut bounds the annotated tools that are kept though the latest list lacks them.
	maxLeftOut = 10_000
)

type tools map[string]Tool

// lists is one list for everyone or, if personal is set, one for each recent caller.
type lists struct {
	shared   refresh.Value[tools]
	personal bounded.Map[string, weighed]
}

type weighed struct {
	list  *refresh.Value[tools]
	bytes int
}

func newLists(personal bool) lists {
	if !personal {
		return lists{}
	}
	return lists{personal: bounded.New(otter.Options[string, weighed]{
		MaximumWeight:    maxPersonalBytes,
		Weigher:          func(_ string, w weighed) uint32 { return uint32(max(w.bytes, minListBytes)) },
		ExpiryCalculator: otter.ExpiryAccessing[string, weighed](callerIdle),
	})}
}

func (l *lists) of(caller *identity.Caller) *refresh.Value[tools] {
	if l.personal == nil {
		return &l.shared
	}
	w, _ := l.personal.ComputeIfAbsent(caller.Owner(), func() (weighed, bool) { return weighed{list: new(refresh.Value[tools])}, false })
	return w.list
}

// index reads a caller's new list. It keeps the annotations of a tool that the list leaves out: a
// server may list less for one caller's headers or capabilities, which must not unbind it for the others.
func (l *lists) index(caller *identity.Caller, items iter.Seq[wire.Value]) (tools, error) {
	known, size, list := tools{}, 0, l.of(caller)
	for item := range items {
		if len(item) > maxToolBytes {
			return nil, wire.ReasonUpstreamFailed.Refuse("the upstream lists a tool of over %d bytes", maxToolBytes)
		}
		// The definition is a copy, so as not to hold the rest of its message.
		name, tool := item.Get("name").Str(), Tool{Listed: true, Definition: bytes.Clone(item), Bindings: wire.ReadBindings(item.Get("inputSchema"))}
		if known[name], size = tool, size+tool.size(name); size > maxListBytes {
			return nil, wire.ReasonUpstreamFailed.Refuse("the upstream's tools would take over %d bytes to keep", maxListBytes)
		}
	}
	earlier, _ := list.Peek()
	most := len(known) + maxLeftOut
	for name, tool := range earlier {
		tool.Definition, tool.LeftOut = nil, true
		if !known[name].Listed && len(tool.Bindings) > 0 && len(known) < most && size+tool.size(name) <= maxListBytes {
			known[name], size = tool, size+tool.size(name)
		}
	}
	if l.personal != nil {
		l.personal.Set(caller.Owner(), weighed{list, size})
	}
	return known, nil
}

// size is about what a tool takes in memory.
func (t Tool) size(name string) int {
	const entryBytes, stringBytes = 160, 16
	size := entryBytes + len(name) + len(t.Definition)
	for _, binding := range t.Bindings {
		size += entryBytes + len(binding.Header) + stringBytes*len(binding.Path) + len(binding.Path[len(binding.Path)-1])
	}
	return size
}
