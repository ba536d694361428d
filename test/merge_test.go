package test

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

// mergeHandlers are a mock's handlers, by method.
type mergeHandlers = map[string]func(*harness.Call)

// mergeSender makes a request in one era.
type mergeSender func(method, params string) *harness.Request

// mergeInBothEras runs test for a modern client and for a legacy one. connect
// opens a session where the era has them. An empty token is none.
func mergeInBothEras(t *testing.T, test func(t *testing.T, connect func(url, token string) mergeSender)) {
	t.Parallel()
	signed := func(r *harness.Request, token string) *harness.Request {
		if token == "" {
			return r
		}
		return r.Bearer(token)
	}
	t.Run("modern", func(t *testing.T) {
		t.Parallel()
		test(t, func(_, token string) mergeSender {
			return func(method, params string) *harness.Request { return signed(harness.Modern(method, params), token) }
		})
	})
	t.Run("legacy", func(t *testing.T) {
		t.Parallel()
		test(t, func(url, token string) mergeSender {
			session := signed(harness.Initialize("{}"), token).Open(t, url)
			return func(method, params string) *harness.Request {
				if method == wire.MethodListen {
					return session.Bodiless(http.MethodGet)
				}
				return session.Request(method, params)
			}
		})
	})
}

// mergeConfig serves the merge "all" at /mcp. Without members, it has every target.
func mergeConfig(members string, targets ...string) string {
	config, names := "endpoints: {/mcp: {upstream: all}}\nupstreams:\n", []string{}
	for pair := range slices.Chunk(targets, 2) {
		config += fmt.Sprintf("  %s: {targets: [%q]}\n", pair[0], pair[1])
		names = append(names, pair[0])
	}
	return config + "  all: {merge: [" + cmp.Or(members, strings.Join(names, ", ")) + "]}\n"
}

func mergeTools(names ...string) string {
	var tools []wire.Value
	for _, name := range names {
		tools = append(tools, wire.Object{"name": wire.String(name), "inputSchema": wire.Value(`{"type":"object"}`)}.Value())
	}
	return string(wire.Array(tools...))
}

func mergeToolNames(result wire.Value) string {
	var names []string
	for tool := range result.Get("tools").Elements() {
		names = append(names, tool.Get("name").Str())
	}
	return strings.Join(names, " ")
}

func mergeWantTools(t *testing.T, url string, send mergeSender, want string) wire.Value {
	t.Helper()
	result := send(wire.MethodListTools, "").Send(t, url).Result()
	if got := mergeToolNames(result); got != want {
		t.Errorf("the tools are %q, want %q", got, want)
	}
	return result
}

func mergeStatusPage(t *testing.T, g *harness.Gateway) string {
	t.Helper()
	return (&harness.Request{Verb: http.MethodGet}).Send(t, g.AdminURL+"/").WantStatus(http.StatusOK).Body()
}

func TestMergedToolsWorkUnderStableNames(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		const annotated = `[{"name":"search","inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}]`
		docs := harness.NewUpstream(t, harness.UpstreamOptions{Name: "docs", Era: "modern", Tools: annotated})
		code := harness.NewUpstream(t, harness.UpstreamOptions{Name: "code", Era: "legacy", Tools: mergeTools("search")})
		g := harness.Serve(t, mergeConfig("docs", "docs", docs.Target, "code", code.Target))
		send := connect(g.MCP, "")
		mergeWantTools(t, g.MCP, send, "docs__search")

		g.Reload(mergeConfig("code, docs", "docs", docs.Target, "code", code.Target))
		mergeWantTools(t, g.MCP, send, "code__search docs__search")
		for _, member := range []string{"docs", "code"} {
			call := send(wire.MethodCallTool, harness.ToolParams(member+"__search", `{"region":"eu"}`)).With("Mcp-Param-Region", "eu")
			if got := call.Send(t, g.MCP).Text(); got != member {
				t.Errorf("%s__search ran on %s", member, got)
			}
		}
		got := docs.Calls(wire.MethodCallTool)[0]
		if got.Name != "search" || got.HTTP.Header.Get(wire.HeaderName) != "search" || got.HTTP.Header.Get("Mcp-Param-Region") != "eu" {
			t.Errorf("the member got %s with %v", got.Body, got.HTTP.Header)
		}
		unknown := send(wire.MethodCallTool, harness.ToolParams("search", "{}")).Send(t, g.MCP).Answer()
		if unknown.ErrorCode() != wire.CodeInvalidParams {
			t.Errorf("a name with no prefix gave %s", unknown.Raw)
		}
	})
}

func TestMergeSettingsAndAccessRulesGoByTheNameThatClientsSee(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		files := harness.NewUpstream(t, harness.UpstreamOptions{Name: "files", Tools: mergeTools("read_file", "read_keys", "read_dir", "write")})
		other := harness.NewUpstream(t, harness.UpstreamOptions{Name: "other", Tools: mergeTools("cat", "read_keys")})
		config := mergeConfig(`{upstream: files, prefix: fs, tools: ["read_*"], rename: {read_file: cat, read_gone: gone}}, {upstream: other, prefix: ""}`,
			"files", files.Target, "other", other.Target)
		const access = `{upstream: all, access: [{match: {name: fs__read_keys}, action: deny}, {action: allow}]}`
		g := harness.Serve(t, strings.Replace(config, "{upstream: all}", access, 1))
		send := connect(g.MCP, "")
		mergeWantTools(t, g.MCP, send, "cat fs__read_dir read_keys")

		call := func(name string) *harness.Response {
			return send(wire.MethodCallTool, harness.ToolParams(name, "{}")).Send(t, g.MCP)
		}
		call("fs__read_keys").WantInBand("access_denied")
		for name, want := range map[string]string{"cat": "files", "read_keys": "other", "fs__write": "", "write": "", "fs__read_file": ""} {
			if got := harness.Text(call(name).Answer().Result); got != want {
				t.Errorf("%s ran on %q, want %q", name, got, want)
			}
		}
		if calls := files.Calls(wire.MethodCallTool); len(calls) != 1 || calls[0].Name != "read_file" {
			t.Errorf("files got %d calls, want one of read_file", len(calls))
		}

		page := mergeStatusPage(t, g)
		for member, problem := range map[string]string{"other": "the member files has", "files": "is in rename"} {
			if line := g.WaitLog("member has a faulty name", "member", member); !strings.Contains(string(line), problem) || !strings.Contains(page, problem) {
				t.Errorf("%q is missing from the status page, or from %s", problem, line)
			}
		}
	})
}

func TestMergeLosesNoPageAndACallCostsNoList(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		const members, each, pageSize = 10, 1000, 50
		var names, want, targets, settings []string
		for i := range each {
			names = append(names, fmt.Sprintf("tool%03d", i))
		}
		var pages atomic.Int64
		for i := range members {
			name := fmt.Sprint("m", i)
			up := harness.NewUpstream(t, harness.UpstreamOptions{Name: name, On: mergeHandlers{wire.MethodListTools: func(c *harness.Call) {
				pages.Add(1)
				start, _ := strconv.Atoi(c.Params.Get("cursor").Str())
				page := wire.Object{"tools": wire.Value(mergeTools(names[start : start+pageSize]...)), "ttlMs": wire.Int(0)}
				if start+pageSize < each {
					page["nextCursor"] = wire.String(strconv.Itoa(start + pageSize))
				}
				c.Answer(string(page.Value()))
			}}})
			targets, settings = append(targets, name, up.Target), append(settings, "{upstream: "+name+", timeout: 40s}")
			want = append(want, name+"__"+strings.Join(names, " "+name+"__"))
		}
		g := harness.Serve(t, mergeConfig(strings.Join(settings, ", "), targets...))
		send := connect(g.MCP, "")

		if got := mergeToolNames(send(wire.MethodListTools, "").Send(t, g.MCP).Result()); got != strings.Join(want, " ") {
			t.Fatalf("%d tools arrived, want %d in order", len(strings.Fields(got)), members*each)
		}
		for i := range members {
			name := fmt.Sprint("m", i)
			if got := send(wire.MethodCallTool, harness.ToolParams(name+"__tool999", "{}")).Send(t, g.MCP).Text(); got != name {
				t.Errorf("the last tool of %s ran on %s", name, got)
			}
		}
		if got := pages.Load(); got != members*each/pageSize {
			t.Errorf("the members served %d pages, want each of the %d once", got, members*each/pageSize)
		}
	})
}

func TestMergeServesWithoutAMemberAndAnnouncesItsReturn(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		var down atomic.Bool
		down.Store(true)
		lasting := func(c *harness.Call) {
			c.Answer(`{"resultType":"complete","ttlMs":600000,"cacheScope":"public","tools":` + mergeTools("echo") + `}`)
		}
		good := harness.NewUpstream(t, harness.UpstreamOptions{Name: "good", On: mergeHandlers{wire.MethodListTools: lasting}})
		flaky := harness.NewUpstream(t, harness.UpstreamOptions{On: mergeHandlers{wire.MethodListTools: func(c *harness.Call) {
			if down.Load() {
				c.Abort()
			}
			lasting(c)
		}}})
		hung := harness.NewUpstream(t, harness.UpstreamOptions{On: mergeHandlers{wire.MethodListTools: func(c *harness.Call) { <-c.Gone() }}})
		g := harness.Serve(t, mergeConfig("dead, {upstream: hung, timeout: 200ms}, {upstream: flaky, timeout: 40s}, {upstream: good, timeout: 40s}",
			"dead", harness.DeadTarget(t), "hung", hung.Target, "flaky", flaky.Target, "good", good.Target))
		send := connect(g.MCP, "")

		if result := mergeWantTools(t, g.MCP, send, "good__echo"); result.Get("ttlMs").Int() != 0 {
			t.Errorf("a partial list may be cached: %s", result)
		}
		if got := send(wire.MethodCallTool, harness.ToolParams("good__echo", "{}")).Send(t, g.MCP).Text(); got != "good" {
			t.Errorf("the call ran on %s", got)
		}
		for _, member := range []string{"dead", "hung", "flaky"} {
			g.WaitLog("member left out", "member", member, "method", wire.MethodListTools)
		}
		if page := mergeStatusPage(t, g); strings.Count(page, "left out of tools/list") != 3 {
			t.Errorf("the status page does not show three missing members:\n%s", page)
		}

		stream := send(wire.MethodListen, `{"notifications":{"toolsListChanged":true}}`).Send(t, g.MCP)
		harness.Eventually(t, "the merge to listen", func() bool { return len(good.Calls(wire.MethodListen)) > 0 })
		down.Store(false)
		g.WaitLog("member is back", "member", "flaky")
		for method := ""; method != wire.NotifyToolsChanged; {
			method = stream.Next().Method
		}
		mergeWantTools(t, g.MCP, send, "flaky__echo good__echo")
	})
}

func TestImportedServersAreMergedAtMCP(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		one := harness.NewUpstream(t, harness.UpstreamOptions{Name: "one"})
		two := harness.NewUpstream(t, harness.UpstreamOptions{Name: "two", Era: "legacy"})
		g := harness.Start(t, harness.Options{
			Args:  []string{"serve", "--import", "mcp.json", "--listen", "127.0.0.1:0", "--no-auth"},
			Files: map[string]string{"mcp.json": fmt.Sprintf(`{"mcpServers":{"one":{"url":%q},"two":{"url":%q}}}`, one.Target, two.Target)},
		})
		send := connect(g.MCP, "")
		mergeWantTools(t, g.MCP, send, "one__echo two__echo")
		if got := send(wire.MethodCallTool, harness.ToolParams("two__echo", "{}")).Send(t, g.MCP).Text(); got != "two" {
			t.Errorf("two__echo ran on %s", got)
		}
	})
}
