package proxy

import (
	"context"
	"strings"
	"sync"
	"time"

	"mcp-gateway/internal/peer/catalog"
	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// checkParams finds the called tool's annotations, checks the Mcp-Param headers
// by them, and hands them to the routes. If they cannot be had, only a route
// that asks for them refuses the call.
func (x *exchange) checkParams() error {
	if x.request.Method() != wire.MethodCallTool {
		return nil
	}
	tool, unavailable := x.findTool((*catalog.Catalog).Find)
	var err error
	switch {
	case tool.Listed:
		tool, err = x.checkBound(x.annotator, tool)
	case unavailable == nil && x.mirrorsParams():
		x.call.Bindings = sync.OnceValues(x.awaitBindings)
		return nil
	}
	x.call.Bindings = func() (wire.Bindings, error) { return tool.Bindings, unavailable }
	return err
}

type lookup func(*catalog.Catalog, context.Context, upstream.Upstream, *upstream.Request, time.Time) (catalog.Tool, error)

// findTool asks the annotators in turn, and notes the first that lists the tool or,
// failing that, one that used to.
func (x *exchange) findTool(find lookup) (found catalog.Tool, err error) {
	for name := range x.endpoint.Routes.Annotators(x.call.Method, x.call.Name) {
		backend := x.endpoint.Backends[name]
		tool, err := find(backend.Tools, x.ctx, backend.Upstream, &x.request, x.Start)
		if err != nil && !found.Listed {
			return found, wire.ReasonToolsUnavailable.Refuse("a rule depends on this tool's annotations, but the upstream %s did not list its tools", name).
				Because(err).WithHeader("Retry-After", "1")
		}
		if tool.Listed {
			if found, x.annotator = tool, name; !tool.LeftOut {
				break
			}
		}
	}
	return found, nil
}

func (x *exchange) mirrorsParams() bool {
	for name := range x.request.Header {
		if strings.HasPrefix(name, wire.HeaderParamPrefix) {
			return true
		}
	}
	return false
}

// awaitBindings is for a tool that the client knows annotations of and the gateway does
// not. It may be new, and an older list would send the call to the wrong region.
func (x *exchange) awaitBindings() (wire.Bindings, error) {
	tool, err := x.findTool((*catalog.Catalog).Await)
	if tool.Listed {
		tool, err = x.checkBound(x.annotator, tool)
	}
	return tool.Bindings, err
}

// checkRoutedParams checks again for an upstream that may annotate otherwise.
func (x *exchange) checkRoutedParams() error {
	if x.request.Method() != wire.MethodCallTool || !x.request.Modern || x.Upstream == x.annotator {
		return nil
	}
	backend := x.endpoint.Backends[x.Upstream]
	tool, _ := backend.Tools.Find(x.ctx, backend.Upstream, &x.request, x.Start) // without them, the call goes on
	_, err := x.checkBound(x.Upstream, tool)
	return err
}

// checkBound returns the tool as it was last listed: on a mismatch the client
// may know a newer list than the gateway.
func (x *exchange) checkBound(name string, tool catalog.Tool) (catalog.Tool, error) {
	x.Listed = x.Listed || tool.Listed
	if !x.request.Modern || tool.Bindings.Equal(x.bound) {
		return tool, nil
	}
	mismatch := tool.Bindings.Check(x.call.Args, x.r.Header)
	if mismatch == nil {
		x.bound = tool.Bindings
	}
	if !wire.HasReason(mismatch, wire.ReasonHeaderMismatch) {
		return tool, mismatch
	}
	backend := x.endpoint.Backends[name]
	newer, err := backend.Tools.Recheck(x.ctx, backend.Upstream, &x.request, x.Start)
	if err != nil || !newer.Listed {
		return tool, mismatch
	}
	return newer, newer.Bindings.Check(x.call.Args, x.r.Header)
}
