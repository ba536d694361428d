package test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

func mergeOfOne(t *testing.T, up *harness.Upstream) *harness.Gateway {
	t.Helper()
	return harness.Serve(t, fmt.Sprintf(`upstreams:
  a: {targets: [%q], health: {interval: 0s}}
  all: {merge: [{upstream: a, prefix: "", timeout: 1m}]}
endpoints: {/alone: a, /merged: all}`, up.Target))
}

func TestBooleanSchemasBecomeObjectsForLegacyClients(t *testing.T) {
	t.Parallel()
	const tools = `[{"name":"t","inputSchema":{"type":"object","properties":{"x":true,"y":false,"z":{"const":true}}}}]`
	for _, era := range []string{"modern", "legacy", ""} {
		g := mergeOfOne(t, harness.NewUpstream(t, harness.UpstreamOptions{Era: era, Tools: tools}))
		for _, url := range []string{g.URL + "/alone", g.URL + "/merged"} {
			got := harness.Initialize("{}").Open(t, url).Request("tools/list", "").Send(t, url).Result().Get("tools")
			if want := `"properties":{"x":{},"y":{"not":{}},"z":{"const":true}}`; !strings.Contains(string(got), want) {
				t.Errorf("a legacy client of a server of era %q got %s", era, got)
			}
			if got := harness.Modern("tools/list", "").Send(t, url).Result().Get("tools"); string(got) != tools {
				t.Errorf("a modern client of a server of era %q got %s", era, got)
			}
		}
	}
}

func TestMemberIsNotAskedForAListThatItDoesNotOffer(t *testing.T) {
	t.Parallel()
	up := harness.NewUpstream(t, harness.UpstreamOptions{Era: "legacy", On: eraHandlers{
		"initialize": func(c *harness.Call) { c.Answer(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}`) },
	}})
	g := mergeOfOne(t, up)
	for _, list := range wire.Lists() {
		harness.Modern(list.Method, "").Send(t, g.URL+"/merged").Result()
		if asked, offered := len(up.Calls(list.Method)) > 0, list.Method == wire.MethodListTools; asked != offered {
			t.Errorf("%s: asked %t, offered %t", list.Method, asked, offered)
		}
	}
}

func TestMergeAnswersAHandshakeWithoutAHungMember(t *testing.T) {
	t.Parallel()
	g := mergeOfOne(t, harness.NewUpstream(t, harness.UpstreamOptions{On: eraHandlers{"server/discover": func(c *harness.Call) { <-c.Gone() }}}))
	harness.Modern("server/discover", "").Send(t, g.URL+"/merged").Result()
	if said := g.WaitLog("member left out").Get("error").Str(); !strings.Contains(said, "within 3s") {
		t.Errorf("the log says %q", said)
	}
}

func TestTranslatedCallsKeepTheirConnection(t *testing.T) {
	t.Parallel()
	up := harness.NewUpstream(t, harness.UpstreamOptions{Era: "legacy", On: eraHandlers{"tools/call": func(c *harness.Call) {
		c.Stream("")
		c.AnswerText("done")
		time.Sleep(2 * time.Millisecond)
	}}})
	g := mergeOfOne(t, up)
	const calls = 100
	for range calls {
		harness.CallTool("echo", "{}").Send(t, g.URL+"/alone").Result()
	}
	connections := map[string]bool{}
	for _, c := range up.Calls("tools/call") {
		connections[c.HTTP.RemoteAddr] = true
	}
	// It is one, but for the times that a loaded machine keeps the server from ending its stream.
	if t.Logf("%d connections", len(connections)); len(connections) > calls/4 {
		t.Errorf("%d calls took %d connections", calls, len(connections))
	}
}

func TestURLRequiredErrorReachesOnlyLegacyClients(t *testing.T) {
	t.Parallel()
	g := mergeOfOne(t, harness.NewUpstream(t, harness.UpstreamOptions{Era: "legacy", On: eraHandlers{"tools/call": func(c *harness.Call) {
		c.Send(http.StatusOK, `{"jsonrpc":"2.0","id":`+string(c.ID)+`,"error":{"code":-32042,"message":"log in","data":{"elicitations":[{"url":"https://example.com/"}]}}}`)
	}}}))
	url := g.URL + "/merged"
	declined := capable(`{"elicitation":{"url":{}}}`, harness.CallTool("echo", "{}")).Set(`{"visit-0":{"action":"decline"}}`, "params", "inputResponses")
	for want, request := range map[int]*harness.Request{
		wire.CodeMissingCapability: harness.CallTool("echo", "{}"),
		wire.CodeInternalError:     declined,
		-32042:                     harness.Initialize("{}").Open(t, url).CallTool("echo", "{}"),
	} {
		if answer := request.Send(t, url).Answer(); answer.ErrorCode() != want || !strings.Contains(string(answer.Error), "https://example.com/") {
			t.Errorf("want %d and the URL, got %s", want, answer.Raw)
		}
	}
}

func TestFailedSetLevelIsTriedAgain(t *testing.T) {
	t.Parallel()
	var tries atomic.Int64
	up := harness.NewUpstream(t, harness.UpstreamOptions{Era: "legacy", On: eraHandlers{
		"initialize": func(c *harness.Call) { c.Answer(`{"protocolVersion":"2025-11-25","capabilities":{"logging":{}}}`) },
		"logging/setLevel": func(c *harness.Call) {
			if tries.Add(1) == 1 {
				c.Fail(http.StatusOK, wire.CodeInternalError, "not now")
				return
			}
			c.Answer("{}")
		},
	}})
	g := serveOne(t, up, "")
	for range 4 {
		harness.CallTool("echo", "{}").Set(`"info"`, "params", "_meta", wire.MetaLogLevel).Send(t, g.MCP).Result()
	}
	if tries.Load() != 2 {
		t.Errorf("the level was set %d times", tries.Load())
	}
}

func TestLongRetryOfAStreamIsHonoured(t *testing.T) {
	t.Parallel()
	up := harness.NewUpstream(t, harness.UpstreamOptions{Era: "legacy", On: eraHandlers{"GET": func(c *harness.Call) { c.Stream("retry: 600000\n\n") }}})
	g := serveOne(t, up, "")
	harness.CallTool("echo", "{}").Send(t, g.MCP).Result()
	time.Sleep(500 * time.Millisecond) // without the server's word, it is opened again after 100 ms
	if streams := len(up.Calls("GET")); streams != 1 {
		t.Errorf("the stream was opened %d times", streams)
	}
}

func TestTranslatedCallTakesItsAnswerFromTheGETStream(t *testing.T) {
	t.Parallel()
	ids := make(chan wire.Value, 1)
	g := serveOne(t, harness.NewUpstream(t, harness.UpstreamOptions{Era: "legacy", On: eraHandlers{
		"tools/call": func(c *harness.Call) {
			ids <- c.ID
			c.W.WriteHeader(http.StatusAccepted)
		},
		"GET": func(c *harness.Call) {
			c.Stream("")
			select {
			case id := <-ids:
				c.Emit(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"later"}]}}`, id))
			case <-c.Gone():
			}
		},
	}}), "")
	if got := harness.CallTool("echo", "{}").Send(t, g.MCP).Text(); got != "later" {
		t.Errorf("got %q", got)
	}
}
