package test

import (
	"fmt"
	"net/http"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

func TestAHungMemberDoesNotDelayTheFirstCallToAnother(t *testing.T) {
	t.Parallel()
	healthy := harness.NewUpstream(t, harness.UpstreamOptions{
		Name: "healthy", Tools: `[{"name":"echo","inputSchema":{"type":"object","properties":{"r":{"type":"string","x-mcp-header":"R"}}}}]`,
	})
	hung := harness.NewUpstream(t, harness.UpstreamOptions{On: map[string]func(*harness.Call){
		wire.MethodListTools: func(c *harness.Call) { <-c.Gone() },
	}})
	// The catalog gives up on this list long before the merge does, so a call that waited for it would go unchecked.
	g := harness.Serve(t, fmt.Sprintf("upstreams: {a: {targets: [%q]}, b: {targets: [%q]}, all: {merge: [{upstream: b, timeout: 50s}, a]}}\n"+
		"endpoints: {/mcp: {upstream: all, routes: [{match: {params: {R: eu}}, upstream: all}]}}", healthy.Target, hung.Target))
	call := func(region string) *harness.Response {
		return harness.CallTool("a__echo", `{"r":"eu"}`).With("Mcp-Param-R", region).Send(t, g.MCP)
	}
	call("us").WantRefusal(http.StatusBadRequest, "header_mismatch")
	if got := call("eu").Text(); got != "healthy" {
		t.Errorf("a modern call got %q", got)
	}
	if got := harness.Initialize("{}").Open(t, g.MCP).CallTool("a__echo", `{"r":"eu"}`).Send(t, g.MCP).Text(); got != "healthy" {
		t.Errorf("a legacy call got %q", got)
	}
}
