package test

import (
	"net/http"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

func TestAnOpenStreamHearsNoMoreOfAResourceThatANewRuleDenies(t *testing.T) {
	t.Parallel()
	reloaded := make(chan struct{})
	g, up := doorOpen(t, doorScript{http.MethodGet: func(c *harness.Call) {
		c.Stream("")
		<-reloaded
		for _, uri := range []string{"hr://pay", "wiki://home"} {
			c.Emit(`{"jsonrpc":"2.0","method":"notifications/resources/updated","params":{"uri":"` + uri + `"}}`)
		}
		<-c.Gone()
	}}, cacheUsers)
	open := func(token string) *harness.Response {
		return harness.Initialize("{}").Bearer(token).Open(t, g.MCP).Bodiless(http.MethodGet).Send(t, g.MCP)
	}
	anns, bobs := open(cacheAnn), open(cacheBob)
	g.Reload(doorConfig(up, cacheUsers+`endpoints: {/mcp: {upstream: main, access: [{match: {subject: bob, name: ["hr://*", echo]}, action: deny}, {action: allow}]}}`))
	if m := bobs.Next(); m.Method != wire.NotifyToolsChanged {
		t.Fatalf("bob heard %s", m.Raw)
	}
	close(reloaded)
	if ann, bob := anns.Next().Params.Get("uri").Str(), bobs.Next().Params.Get("uri").Str(); ann != "hr://pay" || bob != "wiki://home" {
		t.Errorf("ann first heard of %q, and bob of %q", ann, bob)
	}
}
