package test

import (
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

// httpShape is one way to send a JSON-RPC response over HTTP. body has a %s for it.
type httpShape struct {
	status                int
	media, encoding, body string
}

func (s httpShape) send(c *harness.Call, result string) {
	c.W.Header().Set("Content-Type", s.media)
	c.W.Header().Set("Content-Encoding", strings.TrimPrefix(s.encoding, "bare "))
	c.W.WriteHeader(s.status)
	var w io.Writer = c.W
	switch s.encoding {
	case "gzip":
		w = gzip.NewWriter(c.W)
	case "deflate":
		w = zlib.NewWriter(c.W)
	case "bare deflate":
		w, _ = flate.NewWriter(c.W, flate.BestSpeed)
	}
	_, _ = fmt.Fprintf(w, s.body, wire.NewResult(c.ID, wire.Value(result)).Raw)
	if compressor, ok := w.(io.Closer); ok {
		_ = compressor.Close()
	}
}

func TestRepliesThatAnSDKAcceptsAreAcceptedAndFiltered(t *testing.T) {
	t.Parallel()
	const note = `{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"x"}}`
	padding := strings.Repeat(" ", 100<<10)
	shapes := map[string]httpShape{
		"201":                   {201, wire.MediaJSON, "", "%s"},
		"202 with the answer":   {202, wire.MediaJSON, "", "%s"},
		"202 with a stream":     {202, wire.MediaEvents, "", "data: %s\n\n"},
		"a longer media type":   {200, "application/json-rpc", "", "%s"},
		"a repeated media type": {200, "text/event-stream, text/event-stream", "", "data: %s\n\n"},
		"a byte order mark":     {200, wire.MediaJSON, "", "\uFEFF%s"},
		"a mark, large":         {200, wire.MediaJSON, "", "\uFEFF%s" + padding},
		"an array":              {200, wire.MediaJSON, "", " [%s]\n"},
		"an array with others":  {200, wire.MediaJSON, "", `[{"jsonrpc":"2.0","id":"x","result":{}},%s,` + note + "]"},
		"a large array":         {200, wire.MediaJSON, "", padding + "[%s]"},
		"gzip":                  {200, wire.MediaJSON, "gzip", "%s"},
		"gzip, large":           {200, wire.MediaJSON, "gzip", "%s" + padding},
		"gzip, a stream":        {200, wire.MediaEvents, "gzip", "data: %s\n\n"},
		"deflate":               {200, wire.MediaJSON, "deflate", "%s"},
		"bare deflate":          {200, wire.MediaJSON, "bare deflate", "%s"},
		"no real encoding":      {200, wire.MediaJSON, "utf-8", "%s"},
	}
	for _, era := range []string{"modern", "legacy"} {
		var current atomic.Pointer[httpShape]
		up := harness.NewUpstream(t, harness.UpstreamOptions{Era: era, On: eraHandlers{
			"tools/call": func(c *harness.Call) { current.Load().send(c, `{"content":[{"type":"text","text":"ok"}]}`) },
			"tools/list": func(c *harness.Call) { current.Load().send(c, `{"tools":[{"name":"echo"},{"name":"hidden"}]}`) },
		}})
		g := serveOne(t, up, "endpoints: {/mcp: {upstream: a, access: [{match: {name: hidden}, action: deny}, {action: allow}]}}")
		current.Store(&httpShape{200, wire.MediaJSON, "", "%s"})
		session := harness.Initialize("{}").Open(t, g.MCP)
		for name, shape := range shapes {
			t.Run(era+" "+name, func(t *testing.T) {
				current.Store(&shape)
				for _, request := range []func(method, params string) *harness.Request{harness.Modern, session.Request} {
					called := request("tools/call", harness.ToolParams("echo", "{}")).Send(t, g.MCP).Text()
					listed := string(request("tools/list", "").Send(t, g.MCP).Result())
					if called != "ok" || !strings.Contains(listed, "echo") || strings.Contains(listed, "hidden") {
						t.Errorf("got %q and %s", called, listed)
					}
				}
			})
		}
	}
}

func TestAnySuccessAcceptsANotification(t *testing.T) {
	t.Parallel()
	for _, handle := range []func(*harness.Call){
		func(c *harness.Call) { c.W.WriteHeader(http.StatusNoContent) },
		func(c *harness.Call) { _, _ = io.WriteString(c.W, "OK") },
		func(c *harness.Call) { c.Send(http.StatusOK, `{"jsonrpc":"2.0","id":null,"result":{}}`) },
		func(c *harness.Call) { c.Stream(": open\n\n"); <-c.Gone() },
	} {
		g := serveOne(t, harness.NewUpstream(t, harness.UpstreamOptions{Era: "legacy", On: eraHandlers{wire.NotifyInitialized: handle}}), "")
		harness.Initialize("{}").Open(t, g.MCP)
		harness.CallTool("echo", "{}").Send(t, g.MCP).Result()
	}
}

func TestLegacyAnswerMayComeOnAnUnlabelledGETStream(t *testing.T) {
	t.Parallel()
	ids := make(chan wire.Value, 1)
	up := harness.NewUpstream(t, harness.UpstreamOptions{Era: "legacy", On: eraHandlers{
		"x/later": func(c *harness.Call) {
			ids <- c.ID
			c.W.WriteHeader(http.StatusAccepted)
		},
		"GET": func(c *harness.Call) {
			_ = http.NewResponseController(c.W).Flush()
			select {
			case id := <-ids:
				c.Emit(string(wire.NewResult(id, wire.Value(`{"late":true}`)).Raw))
			case <-c.Gone():
			}
		},
	}})
	g := serveOne(t, up, "")
	session := harness.Initialize("{}").Open(t, g.MCP)
	stream := session.Bodiless(http.MethodGet).Send(t, g.MCP)
	session.Request("x/later", "").Send(t, g.MCP).WantStatus(http.StatusAccepted)
	if got := stream.Result(); !got.Get("late").IsTrue() {
		t.Errorf("got %s", got)
	}
}

func TestServerThatAnswers500ToUnknownMethodsIsLegacyAndHealthy(t *testing.T) {
	t.Parallel()
	for name, unknown := range map[string]func(*harness.Call){
		"JSON-RPC":   func(c *harness.Call) { c.Fail(500, -32603, "Missing handler for request type") },
		"other JSON": func(c *harness.Call) { c.Send(500, `{"status":500,"error":"Internal Server Error"}`) },
		"nothing":    func(c *harness.Call) { c.W.WriteHeader(500) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			up := harness.NewUpstream(t, harness.UpstreamOptions{Era: "legacy", On: eraHandlers{"server/discover": unknown, "prompts/list": unknown}})
			g := harness.Serve(t, fmt.Sprintf("upstreams: {a: {targets: [%q], health: {interval: 20ms, timeout: 1m, failures: 1}}}", up.Target))
			harness.Eventually(t, "three probes", func() bool { return len(up.Calls("DELETE")) >= 3 })
			harness.CallTool("echo", "{}").Send(t, g.MCP).Result()
			harness.Modern("prompts/list", "").Send(t, g.MCP).Answer()
			g.WaitLog("era detected", "era", "legacy")
			if g.Stop(); len(g.Logs("target ejected")) > 0 || up.Calls("tools/call")[0].Version != nil {
				t.Errorf("the server got %s, and the log is\n%s", up.Calls("tools/call")[0].Body, g.Stderr())
			}
		})
	}
}

func TestOne500DoesNotMakeAServerLegacy(t *testing.T) {
	t.Parallel()
	var failed atomic.Bool
	up := harness.NewUpstream(t, harness.UpstreamOptions{On: eraHandlers{"server/discover": func(c *harness.Call) {
		if failed.Swap(true) {
			c.Default()
		} else {
			c.W.WriteHeader(500)
		}
	}}})
	g := serveOne(t, up, "")
	harness.CallTool("echo", "{}").Send(t, g.MCP).Result()
	g.WaitLog("era detected", "era", "both")
}

func TestServerThatAnswers500ToEverythingIsEjected(t *testing.T) {
	t.Parallel()
	broken := func(c *harness.Call) { c.W.WriteHeader(500) }
	up := harness.NewUpstream(t, harness.UpstreamOptions{On: eraHandlers{"server/discover": broken, "initialize": broken}})
	harness.Serve(t, fmt.Sprintf("upstreams: {a: {targets: [%q], health: {interval: 10ms}}}", up.Target)).WaitLog("target ejected")
}
