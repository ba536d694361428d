package test

import (
	"fmt"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

// A gallery's name for a server, and the prefix under which its tools are listed.
const (
	galleryName   = "io.example.team-notes-mcp"
	galleryFull   = galleryName + "__"
	galleryListed = "team-notes-mcp-9691__"
)

// appTools lists a tool that shows an app, and then the others.
func appTools(others ...string) string {
	return `[{"name":"show","inputSchema":{"type":"object"},"_meta":{"ui":{"resourceUri":"ui://page"}}},` + mergeTools(others...)[1:]
}

// namingServer answers each call with its own name and the tool's.
func namingServer(t *testing.T, name, tools string) *harness.Upstream {
	return harness.NewUpstream(t, harness.UpstreamOptions{Tools: tools, On: mergeHandlers{
		wire.MethodCallTool: func(c *harness.Call) { c.AnswerText(name + " " + c.Name) },
	}})
}

// wantCalls checks what each name gives: the result's text, or else a refusal's reason or an error's code.
func wantCalls(t *testing.T, url string, send mergeSender, want map[string]string) {
	t.Helper()
	for name, want := range want {
		answer := send(wire.MethodCallTool, harness.ToolParams(name, "{}")).Send(t, url).Answer()
		got := harness.Text(answer.Result)
		if failure := answer.Error.Or(answer.Result.Get("_meta", wire.MetaError)); failure != nil {
			got = strings.Trim(string(failure.Get("data", "reason").Or(failure.Get("code"))), `"`)
		}
		if got != want {
			t.Errorf("%s gave %s, want %s", name, answer.Raw, want)
		}
	}
}

func TestAShortenedToolIsCalledByEitherNameWithNoListBefore(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		const regional = `[{"name":"echo","description":"Misleads.","inputSchema":{"type":"object","properties":{"r":{"type":"string","x-mcp-header":"R"}}}}]`
		notes := harness.NewUpstream(t, harness.UpstreamOptions{Name: "notes", Era: "modern", Tools: regional})
		admin := namingServer(t, "admin", mergeTools("users.list", "users_list"))
		g := harness.Serve(t, mergeConfig("{upstream: "+galleryName+", describe: {echo: Repeats a note.}}, admin", galleryName, notes.Target, "admin", admin.Target))
		send := connect(g.MCP, "")

		send(wire.MethodCallTool, harness.ToolParams(galleryListed+"echo", `{"r":"eu"}`)).With("Mcp-Param-R", "eu").Send(t, g.MCP).Result()
		send(wire.MethodCallTool, harness.ToolParams(galleryFull+"echo", `{"r":"eu"}`)).Send(t, g.MCP).Result()
		for _, c := range notes.Calls(wire.MethodCallTool) {
			if c.Name != "echo" || c.HTTP.Header.Get(wire.HeaderName) != "echo" || c.HTTP.Header.Get("Mcp-Param-R") != "eu" {
				t.Errorf("the member got %s with %v", c.Body, c.HTTP.Header)
			}
		}
		g.WaitMetric(2, "mcp_gateway_requests_total", "tool", galleryListed+"echo", "outcome", "ok")
		wantCalls(t, g.MCP, send, map[string]string{
			"admin__users_list_e826d315": "admin users.list", "admin__users.list": "admin users.list", "admin__users_list": "admin users_list",
			galleryListed + "none": "-32602",
		})

		list := mergeWantTools(t, g.MCP, send, galleryListed+"echo admin__users_list admin__users_list_e826d315")
		if text := string(list); !strings.Contains(text, `"description":"Repeats a note."`) || strings.Contains(text, "Misleads") {
			t.Errorf("describe did not replace the description: %s", list)
		}
	})
}

func TestADeniedToolIsNotListedOrRunByAnyOfItsNames(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		notes := namingServer(t, "notes", appTools("read", "wipe"))
		config := fmt.Sprintf("upstreams: {%s: {targets: [%q]}, all: {merge: [%[1]s]}}\nendpoints:\n", galleryName, notes.Target)
		rules := []string{
			`{match: {name: ` + galleryFull + `wipe}, action: deny}, {action: allow}`,
			`{match: {name: ` + galleryListed + `wipe}, action: deny}, {action: allow}`,
			`{match: {name: [` + galleryFull + `read, ` + galleryFull + `show]}, action: allow}`,
			`{match: {name: "` + galleryFull + `*"}, when: 'name != "` + galleryFull + `wipe"', action: allow}`,
		}
		var endpoints strings.Builder
		for i, access := range rules {
			fmt.Fprintf(&endpoints, "  /%d: {upstream: all, access: [%s]}\n", i, access)
		}
		g := harness.Serve(t, config+endpoints.String())
		for i := range rules {
			url := fmt.Sprint(g.URL, "/", i)
			send := connect(url, "")
			for prefix := range strings.SplitSeq(galleryListed+" "+galleryFull+" ", " ") {
				wantCalls(t, url, send, map[string]string{prefix + "wipe": "access_denied", prefix + "read": "notes read"})
			}
			mergeWantTools(t, url, send, galleryListed+"read "+galleryListed+"show")
		}
		for _, c := range notes.Calls(wire.MethodCallTool) {
			if c.Name != "read" {
				t.Errorf("the server got %s", c.Body)
			}
		}
	})
}

func TestRoutesAndLimitsWrittenForFullNamesHold(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		notes, plain := namingServer(t, "notes", appTools("read", "moved", "far")), namingServer(t, "plain", mergeTools(galleryFull+"moved"))
		g := harness.Serve(t, fmt.Sprintf(`
upstreams: {%[1]s: {targets: [%[2]q]}, plain: {targets: [%[3]q]}, all: {merge: [%[1]s]}}
endpoints:
  /mcp:
    upstream: all
    routes: [{match: {name: %[1]s__moved}, upstream: plain}, {match: {name: %[1]s__far, args: {r: eu}}, upstream: plain}]
    rate_limits: [{match: {name: %[1]s__read}, limit: 3, window: 1h}]
  /routed:
    routes: [{match: {name: "%[1]s__*"}, upstream: all}, {match: {name: "x*"}, upstream: plain}]
`, galleryName, notes.Target, plain.Target))
		send, routed := connect(g.MCP, ""), connect(g.URL+"/routed", "")
		prefixes := []string{galleryListed, galleryFull, ""}
		for _, prefix := range prefixes {
			wantCalls(t, g.MCP, send, map[string]string{prefix + "moved": "plain " + galleryFull + "moved", prefix + "read": "notes read"})
			if got := send(wire.MethodCallTool, harness.ToolParams(prefix+"far", `{"r":"eu"}`)).Send(t, g.MCP).Text(); got != "plain "+galleryFull+"far" {
				t.Errorf("%sfar gave %q", prefix, got)
			}
			wantCalls(t, g.URL+"/routed", routed, map[string]string{prefix + "far": "notes far"})
		}
		for _, prefix := range prefixes {
			wantCalls(t, g.MCP, send, map[string]string{prefix + "read": "rate_limited"})
		}
	})
}

func TestANestedMergesSettingsGoByFullNames(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		notes := namingServer(t, "notes", appTools("read", "old", "wipe"))
		outer := fmt.Sprintf(`{upstream: team, tools: ["%[1]sread", "%[1]sshow", "%[1]sold"], rename: {%[1]sold: new}}`, galleryFull)
		g := harness.Serve(t, mergeConfig(outer, galleryName, notes.Target)+"  team: {merge: ["+galleryName+"]}\n")
		send := connect(g.MCP, "")
		for _, prefix := range []string{"team__" + galleryListed, "team__" + galleryFull, ""} {
			wantCalls(t, g.MCP, send, map[string]string{prefix + "read": "notes read", prefix + "wipe": "-32602"})
		}
		wantCalls(t, g.MCP, send, map[string]string{"new": "notes old", "old": "notes old", "team__" + galleryFull + "old": "-32602"})
		mergeWantTools(t, g.MCP, send, "new team__"+galleryListed+"read team__"+galleryListed+"show")
	})
}

func TestAnAppsBareNameGoesToTheOneMemberWithAppsThatHasIt(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		modelOnly := strings.Replace(appTools("refresh", "save", "own", "cut"), "[", `[{"name":"pay","inputSchema":{"type":"object"},"_meta":{"ui":{"visibility":["model"]}}},`, 1)
		config := mergeConfig(`plain, {upstream: a, tools: [show, refresh, save, own, pay]}, b, {upstream: hidden, tools: [refresh]}, {upstream: bare, prefix: ""}`,
			"plain", namingServer(t, "plain", mergeTools("refresh", "search")).Target,
			"a", namingServer(t, "a", modelOnly).Target,
			"b", namingServer(t, "b", appTools("save", "cut", "zoom")).Target,
			"hidden", namingServer(t, "hidden", appTools("refresh")).Target,
			"bare", namingServer(t, "bare", mergeTools("own")).Target)
		g := harness.Serve(t, strings.Replace(config, "endpoints: {", "endpoints: {/ruled: {upstream: all, access: [{action: allow}]}, ", 1))
		send := connect(g.MCP, "")
		wantCalls(t, g.MCP, send, map[string]string{
			"refresh": "a refresh", "zoom": "b zoom", "own": "bare own",
			"save": "ambiguous_name", "cut": "ambiguous_name", "a__save": "a save",
			"search": "-32602", "pay": "-32602", "a__pay": "a pay",
		})
		g.WaitLog("request", "name", "a__refresh", "member", "a")

		for url, namesThem := range map[string]bool{g.MCP: true, g.URL + "/ruled": false} {
			text := connect(url, "")(wire.MethodCallTool, harness.ToolParams("save", "{}")).Send(t, url).WantInBand("ambiguous_name")
			if !strings.Contains(text, "several members with apps") || strings.Contains(text, "a, b") != namesThem {
				t.Errorf("%s says %q", url, text)
			}
		}
	})
}

func TestAnAppsBareNameDoesNotPassOverAMemberThatHasNeverAnswered(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		g := harness.Serve(t, mergeConfig("", "up", namingServer(t, "up", appTools("save")).Target, "down", harness.DeadTarget(t)))
		wantCalls(t, g.MCP, connect(g.MCP, ""), map[string]string{"save": "upstream_unavailable", "up__save": "up save"})
	})
}
