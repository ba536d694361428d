package test

import (
	"net/http"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

// Python's SDK keeps all sessions' streams in one store, each under its request's id, and a GET stream under one fixed name.
func TestNoCallerGetsAStreamUnderTheNameOfAnothers(t *testing.T) {
	t.Parallel()
	g, up := doorOpen(t, doorScript{
		http.MethodGet: func(c *harness.Call) {
			c.Stream("id: 7\n" + `data: {"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"x"}}` + "\n\n")
		},
		wire.MethodListen: func(c *harness.Call) { c.Fail(http.StatusOK, wire.CodeMethodNotFound, "no") },
	}, cacheUsers)
	ann, bob := harness.Initialize("{}").Bearer(cacheAnn).Open(t, g.MCP), harness.Initialize("{}").Bearer(cacheBob).Open(t, g.MCP)
	ann.CallTool("echo", "{}").Send(t, g.MCP).Result()
	hers := doorLast(t, up, wire.MethodCallTool).ID
	if len(hers) < 16 {
		t.Errorf("enough sessions would give another the id %s", hers)
	}
	for _, method := range []string{wire.MethodPing, wire.MethodListen} {
		for _, id := range []string{"1", string(hers)} {
			answer := bob.Request(method, `{"notifications":{}}`).ID(id).Send(t, g.MCP).Answer()
			if his := doorLast(t, up, method).ID; string(his) == string(hers) || string(answer.ID) != id {
				t.Errorf("his %s went out as %s, and came back as %s", method, his, answer.ID)
			}
		}
	}
	if event, err := bob.Bodiless(http.MethodGet).Send(t, g.MCP).Event(); err != nil || event.ID != "" {
		t.Errorf("his own stream can be resumed from %q (%v)", event.ID, err)
	}
}

func TestANotificationWithAnIDReachesNoServer(t *testing.T) {
	t.Parallel()
	g, up := doorOpen(t, nil, cacheUsers)
	for _, send := range []func(method, params string) *harness.Request{harness.Modern, harness.Legacy} {
		send(wire.NotifyCancelled, `{"requestId":1}`).ID("5").Bearer(cacheBob).Send(t, g.MCP).WantRefusal(http.StatusBadRequest, "invalid_message")
	}
	doorWantUntouched(t, up)
}

func TestWithoutASessionAGETStreamBringsNothingOfAnothersCall(t *testing.T) {
	t.Parallel()
	up := harness.NewUpstream(t, harness.UpstreamOptions{Era: "legacy", On: doorScript{http.MethodGet: func(c *harness.Call) {
		c.Emit(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"of ann's call"}}`)
		c.Emit(`{"jsonrpc":"2.0","id":1,"method":"elicitation/create","params":{"message":"for ann"}}`)
		c.Emit(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
	}}})
	g := harness.Serve(t, doorConfig(up, cacheUsers))
	get := harness.Legacy(wire.MethodPing, "").Bearer(cacheBob)
	get.Verb, get.Body = http.MethodGet, ""
	if heard := get.Send(t, g.MCP).Rest(); len(heard) != 1 || heard[0].Method != wire.NotifyToolsChanged {
		t.Errorf("bob heard %d messages", len(heard))
	}
}
