//go:build unix

package test

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

func TestARelayedCallIsLoggedThoughItsOwnerNeverGetsToIt(t *testing.T) {
	t.Parallel()
	up := harness.NewUpstream(t, harness.UpstreamOptions{On: eraHandlers{wire.MethodCallTool: func(c *harness.Call) {
		c.W.Header().Set("Content-Type", wire.MediaEvents)
		fmt.Fprint(c.W, `data: {"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"p","progress":1}}`+"\n\n")
		_ = http.NewResponseController(c.W).Flush()
		<-c.HTTP.Context().Done()
	}}})
	home, other := startReplica(t, up, oneSealKey), startReplica(t, up, oneSealKey)
	begin := func(token string) *harness.Response {
		call := harness.Initialize("{}").Bearer(token).Open(t, home.MCP).CallTool("echo", "{}").Set(`"p"`, "params", "_meta", "progressToken")
		response := call.Send(t, other.MCP)
		response.Next()
		return response
	}
	anns, _ := begin(annsToken), begin(bobsToken)

	home.Signal(syscall.SIGSTOP)
	anns.Close()
	other.WaitLog("request", "subject", "ann", "name", "echo", "outcome", "cancelled", "target", home.URL)
	home.Kill()
	other.WaitLog("request", "subject", "bob", "name", "echo", "outcome", "failed", "target", home.URL)
}
