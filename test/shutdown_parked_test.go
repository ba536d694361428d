package test

import (
	"fmt"
	"testing"

	"mcp-gateway/test/harness"
)

// The Go SDK answers DELETE only once its tools have returned, and a tool that elicits waits for its answer.
func TestShutdownEndsAParkedCallBeforeItsSession(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, fmt.Sprintf("log: {level: debug}\nupstreams: {a: {targets: [%q]}}", harness.Everything(t, "legacy").Target))
	result := capable(`{"elicitation":{}}`, harness.CallTool("test_elicitation", `{"message":"Sure?"}`)).Send(t, g.MCP).Result()
	if result.Get("resultType").Str() != "input_required" {
		t.Fatalf("got %s", result)
	}
	if g.Stop(); g.Logs("a message did not reach the server") != nil {
		t.Error("the shutdown waited in vain for the server to answer DELETE")
	}
}
