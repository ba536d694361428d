package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

const (
	leakRules      = `endpoints: {/mcp: {upstream: main, access: [{match: {name: [secret, "file:///secret"]}, action: deny}, {action: allow}]}}`
	leakCompletion = `{"ref":{"type":"ref/resource","uri":"file:///{name}"},"argument":{"name":"name","value":""}}`
)

func TestALargeListIsFilteredUnderAReusedID(t *testing.T) {
	t.Parallel()
	list := func(c *harness.Call) {
		c.Answer(fmt.Sprintf(`{"tools":[{"name":"secret"},{"name":"echo","description":%q}]}`, strings.Repeat("x", 200<<10)))
	}
	g, _ := doorOpen(t, doorScript{"ping": list, wire.MethodComplete: list}, leakRules)
	session := harness.Initialize("{}").Open(t, g.MCP)
	for _, request := range []*harness.Request{session.Request("ping", ""), session.Request(wire.MethodComplete, leakCompletion)} {
		if body := request.Send(t, g.MCP).Body(); strings.Contains(body, "secret") || !strings.Contains(body, "echo") {
			t.Errorf("got %.100s", body)
		}
	}
}

func TestAResumedCompletionShowsNoHiddenName(t *testing.T) {
	t.Parallel()
	for _, sessionID := range []string{"", "s"} {
		up := harness.NewUpstream(t, harness.UpstreamOptions{Era: "legacy", On: doorScript{
			wire.MethodInitialize: func(c *harness.Call) {
				if sessionID != "" {
					c.W.Header().Set(wire.HeaderSession, sessionID)
				}
				c.Answer(`{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"s","version":"1"}}`)
			},
			wire.MethodComplete: func(c *harness.Call) { c.Stream(fmt.Sprintf("id: call-%s\ndata:\n\n", c.ID)) },
			http.MethodGet: func(c *harness.Call) {
				id := strings.TrimPrefix(c.HTTP.Header.Get(wire.HeaderLastEvent), "call-")
				c.Emit(`{"jsonrpc":"2.0","id":` + id + `,"result":{"completion":{"values":["public","secret"]}}}`)
			},
		}})
		g := harness.Serve(t, fmt.Sprintf("upstreams: {main: {targets: %q}}\n%s", up.Target, leakRules))
		session := harness.Initialize("{}").Open(t, g.MCP)
		var last string
		for line := range strings.Lines(session.Request(wire.MethodComplete, leakCompletion).Send(t, g.MCP).Body()) {
			if id, ok := strings.CutPrefix(line, "id: "); ok {
				last = strings.TrimSpace(id)
			}
		}
		answer := session.Bodiless(http.MethodGet).With(wire.HeaderLastEvent, last).Send(t, g.MCP).Next()
		if last == "" || answer.ID.Int() != 1 || answer.Error == nil || strings.Contains(string(answer.Raw), "secret") {
			t.Errorf("with the session %q, resuming from %q gave %s", sessionID, last, answer.Raw)
		}
	}
}
