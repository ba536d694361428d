package test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

func TestACallThatMayHaveRunIsNeverToldToRetry(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("x", 400<<10)
	g, _ := doorOpen(t, doorScript{wire.MethodCallTool: func(c *harness.Call) {
		switch c.Name {
		case "unavailable":
			c.W.Header().Set("Retry-After", "1")
			c.W.WriteHeader(http.StatusServiceUnavailable)
		case "event":
			c.Stream("")
			fallthrough
		default:
			c.AnswerText(large)
		}
	}}, "limits: {request_bytes: 256KiB, buffered_bytes: 256KiB}\nendpoints: {/mcp: {upstream: main, access: [{action: allow}]}}")
	session := harness.Initialize("{}").Open(t, g.MCP) // whose replies are held whole, to be filtered
	for _, tool := range []string{"json", "event", "unavailable"} {
		response := session.CallTool(tool, "{}").Send(t, g.MCP)
		failure := harness.Failure(response.Answer())
		if !strings.Contains(failure.Get("message").Str(), "may have run") || failure.Get("data", "reason").Str() == "overloaded" || response.Header["Retry-After"] != nil {
			t.Errorf("%s got %s with %v", tool, failure, response.Header)
		}
		g.WaitLog("request", "name", tool, "decision", "allow")
	}
}

func TestACallThatReachedNoServerDoesNotSayItMayHaveRun(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, poolOf(harness.DeadTarget(t)))
	if got := doorEcho().Send(t, g.MCP).WantInBand("upstream_failed"); strings.Contains(got, "may have run") {
		t.Error(got)
	}
}

func TestALegacyCallToANewToolTakesItsParamsRoute(t *testing.T) {
	t.Parallel()
	var added atomic.Bool
	options := harness.UpstreamOptions{On: doorScript{wire.MethodListTools: func(c *harness.Call) {
		if added.Load() {
			c.Default()
		} else {
			c.Answer(`{"tools":[]}`)
		}
	}}}
	g, us, eu := doorRouted(t, options, options)
	session := harness.Initialize("{}").Open(t, g.MCP)
	for range 2 { // the second has the lists fetched again, which can happen only once in 2 s
		session.CallTool("unknown", "{}").Send(t, g.MCP).Result()
	}
	added.Store(true)
	before := len(us.Calls(wire.MethodCallTool))
	var calls sync.WaitGroup
	for i := range 10 {
		calls.Go(func() {
			_, _, _ = session.CallTool("sql", `{"region":"eu-west1"}`).ID(fmt.Sprint(i)).Exchange(t.Context(), g.MCP)
		})
	}
	calls.Wait()
	if astray, right := len(us.Calls(wire.MethodCallTool))-before, len(eu.Calls(wire.MethodCallTool)); astray > 0 || right != 10 {
		t.Errorf("%d calls went to the US, and %d to the EU", astray, right)
	}
}
