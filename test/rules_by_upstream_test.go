package test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

// serveHRAndWiki takes the members of the merge all, and the keys of its endpoint. The merge people has hr and one more.
func serveHRAndWiki(t *testing.T, members, endpoint string) (g *harness.Gateway, hr *harness.Upstream) {
	hr = resourceServer(t, "hr", offering{resources: "hr://salaries", templates: "hr://people/{name}", files: "skill://payroll/SKILL.md"})
	wiki := resourceServer(t, "wiki", offering{resources: "wiki://home", templates: "wiki://pages/{name}", files: "skill://edit/SKILL.md"})
	return harness.Serve(t, annAndBob+fmt.Sprintf(`
upstreams: {hr: %q, wiki: %q, idle: %q, people: {merge: [{upstream: idle, tools: [none]}, hr]}, all: {merge: [%s]}}
endpoints: {/mcp: {upstream: all, %s}}
`, hr.Target, wiki.Target, harness.NewUpstream(t, harness.UpstreamOptions{}).Target, members, endpoint)), hr
}

// wantResourcesOfHR checks every way to hr's resources. want is "ok" or a refusal's reason.
func (a asker) wantResourcesOfHR(want string) {
	a.t.Helper()
	for method, item := range map[string]string{
		wire.MethodListResources: "hr://salaries", wire.MethodListTemplates: "hr://people/{name}", wire.MethodListSkills: "skill://payroll/SKILL.md",
	} {
		if got := strings.Join(a.list(method), " "); strings.Contains(got, item) != (want == "ok") {
			a.t.Errorf("%s gave %q, where a read should give %s", method, got, want)
		}
	}
	a.want(wire.MethodReadResource, uriParams("hr://salaries"), want)
	a.want(wire.MethodReadResource, uriParams("hr://people/dee"), want)
	a.want(wire.MethodComplete, `{"ref":{"type":"ref/resource","uri":"hr://people/{name}"},"argument":{"name":"name","value":""}}`, want)
	a.want(wire.MethodGetSkill, uriParams("skill://payroll/SKILL.md"), want)
	a.want(wire.MethodReadDirectory, uriParams("skill://payroll"), want)
	a.wantUpdates("hr://salaries", want)
}

func TestARuleForAnUpstreamCoversAllOfAMember(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ members, rules, prefix string }{
		"denied":                 {"hr, wiki", `{match: {upstream: hr, subject: bob}, action: deny}, {action: allow}`, "hr__"},
		"not allowed":            {"hr, wiki", `{match: {upstream: hr, subject: ann}, action: allow}, {match: {upstream: wiki}, action: allow}`, "hr__"},
		"without a prefix":       {`{upstream: hr, prefix: ""}, wiki`, `{match: {upstream: hr, subject: bob}, action: deny}, {action: allow}`, ""},
		"nested":                 {"people, wiki", `{match: {upstream: hr, subject: bob}, action: deny}, {action: allow}`, "people__hr__"},
		"by its merge":           {"people, wiki", `{match: {upstream: people, subject: bob}, action: deny}, {action: allow}`, "people__hr__"},
		"by its prefix":          {"hr, wiki", `{match: {name: "hr__*", subject: bob}, action: deny}, {action: allow}`, "hr__"},
		"by a nested prefix":     {"people, wiki", `{match: {name: "people__*", subject: bob}, action: deny}, {action: allow}`, "people__hr__"},
		"by its prefix, but ann": {"hr, wiki", `{match: {name: "hr__*", subject: ann}, action: allow}, {match: {name: "hr__*"}, action: deny}, {action: allow}`, "hr__"},
	} {
		t.Run(name, func(t *testing.T) {
			mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
				g, hr := serveHRAndWiki(t, c.members, "access: ["+c.rules+"]")
				check := func(a asker, want string) {
					t.Helper()
					a.want(wire.MethodCallTool, harness.ToolParams(c.prefix+"echo", "{}"), want)
					a.want(wire.MethodGetPrompt, `{"name":"`+c.prefix+`brief"}`, want)
					a.want(wire.MethodComplete, `{"ref":{"type":"ref/prompt","name":"`+c.prefix+`brief"},"argument":{"name":"a","value":""}}`, want)
					a.wantResourcesOfHR(want)
				}
				bob := asker{t, g.MCP, connect(g.MCP, tokenOfBob)}
				check(bob, "access_denied")
				named := wire.MemberURI("hr://unlisted", "hr")
				if strings.HasPrefix(c.members, "people") {
					named = wire.MemberURI(named, "people")
				}
				bob.wantRead(named, "access_denied")
				bob.wantList(wire.MethodListTools, "wiki__echo")
				bob.wantList(wire.MethodListPrompts, "wiki__brief")
				bob.wantRead("wiki://home", "wiki has wiki://home")
				bob.wantUpdates("wiki://home", "ok")
				if calls := hr.Forwarded(); len(calls) > 0 {
					t.Errorf("hr got %s", calls[0].Body)
				}

				ann := asker{t, g.MCP, connect(g.MCP, tokenOfAnn)}
				check(ann, "ok")
				ann.wantList(wire.MethodListTools, c.prefix+"echo wiki__echo")
			})
		})
	}
}

func TestARuleForAPrefixLetsNoResourceIn(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ rules, want string }{
		{`{match: {name: "hr__*"}, action: allow}`, "access_denied"},
		{`{match: {name: "hr__*"}, action: confirm}`, "access_denied"},
		{`{match: {name: "hr__*"}, action: confirm}, {action: allow}`, "confirmation_required"},
		{`{match: {name: "hr__*"}, scopes: [hr], action: allow}, {action: allow}`, "insufficient_scope"},
		{`{match: {name: "hr__*"}, when: "args.limit > 5", action: deny}, {action: allow}`, "ok"},
		{`{match: {name: "hr__*", method: tools/call}, action: deny}, {action: allow}`, "ok"},
		{`{match: {name: "hr__drop*"}, action: deny}, {action: allow}`, "ok"},
		{`{match: {name: "hr://salaries"}, action: allow}, {match: {name: "hr__*"}, action: deny}`, "ok"},
	} {
		t.Run(c.rules, func(t *testing.T) {
			g, _ := serveHRAndWiki(t, "hr, wiki", "access: ["+c.rules+"]")
			ann := asker{t, g.MCP, func(method, params string) *harness.Request { return harness.Modern(method, params).Bearer(tokenOfAnn) }}
			ann.want(wire.MethodReadResource, uriParams("hr://salaries"), c.want)
		})
	}
}

func TestASearchFindsNothingOfADeniedMember(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		g, _ := serveHRAndWiki(t, "people, wiki", `search: {keep: ["*"]}, access: [{match: {upstream: hr, subject: bob}, action: deny}, {action: allow}]`)
		for token, want := range map[string]string{tokenOfAnn: "ok", tokenOfBob: "access_denied"} {
			a := asker{t, g.MCP, connect(g.MCP, token)}
			for _, answer := range []*wire.Message{a.ask(wire.MethodCallTool, harness.ToolParams("search_tools", `{"query":"echo"}`)), a.ask(wire.MethodListTools, "")} {
				if text := string(answer.Result); !strings.Contains(text, "wiki__echo") || strings.Contains(text, "hr__echo") != (want == "ok") || strings.Contains(text, wire.KeyMembers) {
					t.Errorf("where a call gives %s, the client got %s", want, answer.Raw)
				}
			}
			a.want(wire.MethodCallTool, harness.ToolParams("call_tool", `{"name":"people__hr__echo","arguments":{}}`), want)
		}
	})
}

func TestARuleForAnUpstreamFollowsTheRoutes(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		const tools = `[{"name":"pay"},{"name":"query","inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}},{"name":"read"}]`
		g := harness.Serve(t, annAndBob+fmt.Sprintf(`
upstreams: {us: %q, eu: %q}
endpoints:
  /mcp:
    upstream: us
    routes: [{match: {name: pay}, upstream: eu}, {match: {params: {Region: eu}}, upstream: eu}]
    access: [{match: {upstream: eu, subject: bob}, action: deny}, {action: allow}]
    rate_limits: [{match: {upstream: eu}, limit: 2, window: 1h}]
  /first:
    routes: [{match: {name: pay}, upstream: eu}, {match: {name: "*"}, upstream: us}]
    access: [{match: {upstream: eu}, action: deny}, {action: allow}]
`, namingServer(t, "us", tools).Target, namingServer(t, "eu", tools).Target))
		ann, bob := asker{t, g.MCP, connect(g.MCP, tokenOfAnn)}, asker{t, g.MCP, connect(g.MCP, tokenOfBob)}
		query := func(a asker, region, want string) {
			t.Helper()
			answer := a.send(wire.MethodCallTool, harness.ToolParams("query", `{"region":"`+region+`"}`)).With("Mcp-Param-Region", region).Send(t, g.MCP).Answer()
			if outcomeOf(answer) != want || want == "ok" && harness.Text(answer.Result) != region+" query" {
				t.Errorf("a query in %s gave %s, want %s", region, answer.Raw, want)
			}
		}
		bob.wantList(wire.MethodListTools, "query read")
		bob.want(wire.MethodCallTool, harness.ToolParams("pay", "{}"), "access_denied")
		query(bob, "eu", "access_denied")
		query(bob, "us", "ok")
		ann.wantList(wire.MethodListTools, "pay query read")
		for _, want := range []string{"ok", "ok", "rate_limited"} {
			query(ann, "eu", want)
			query(ann, "us", "ok")
		}
		asker{t, g.URL + "/first", connect(g.URL+"/first", tokenOfAnn)}.wantList(wire.MethodListTools, "")
	})
}

func TestAHookAndALimitForOneMember(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		failing := httptest.NewServer(http.NotFoundHandler())
		defer failing.Close()
		g, _ := serveHRAndWiki(t, "hr, wiki", fmt.Sprintf(`hooks: [{url: %q, match: {upstream: hr}}], rate_limits: [{match: {upstream: wiki}, limit: 1, window: 1h}]`, failing.URL))
		ann := asker{t, g.MCP, connect(g.MCP, tokenOfAnn)}
		ann.wantRead("hr://salaries", "hook_failed")
		ann.wantRead("wiki://home", "wiki has wiki://home")
		ann.want(wire.MethodCallTool, harness.ToolParams("wiki__echo", "{}"), "rate_limited")
	})
}
