package test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"mcp-gateway/test/harness"
)

// Each process stops in the middle of an answer that is within limits.message_bytes.
func TestUnfinishedAnswersOfManyChildrenShareTheBudgetUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	const children = 10
	const script = `read -r line; printf '{"jsonrpc":"2.0","id":1,"result":"'; head -c 60000000 /dev/zero; echo written >&2; cat >/dev/null`
	g := serveCapped(t, fmt.Sprintf("limits: {buffered_bytes: 64MiB}\nupstreams: {a: {command: sh, args: [-c, %q], era: legacy}}", script))
	for range children {
		go func() { _, _, _ = harness.Initialize("{}").Exchange(t.Context(), g.MCP) }()
	}
	harness.Eventually(t, "every child to be read", func() bool { return g.Exited() || len(g.Logs("child stderr")) == children })
	if g.Exited() {
		t.Error("the gateway has died")
	}
}

func TestCallsToAChildThatDoesNotReadHoldNoCopiesUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	const script = `read -r line; echo '{"jsonrpc":"2.0","id":1,"result":{"supportedVersions":["2026-07-28"],"capabilities":{}}}'
read -r line; echo '{"jsonrpc":"2.0","id":2,"result":{"supportedVersions":["2026-07-28"],"capabilities":{}}}'; exec sleep 60`
	g := serveCapped(t, fmt.Sprintf("refusals: status\nlimits: {buffered_bytes: 192MiB}\nupstreams: {a: {command: sh, args: [-c, %q], timeout: 2s}}", script))
	call := harness.Modern("x/y", `{"text":"`+strings.Repeat("x", 4<<20)+`"}`).Set("1", "params", "_meta", "progressToken")
	var callers sync.WaitGroup
	for range 40 {
		callers.Go(func() {
			if status, _, err := call.Exchange(t.Context(), g.MCP); status != http.StatusGatewayTimeout {
				t.Errorf("got %d, %v", status, err)
			}
		})
	}
	callers.Wait()
}
