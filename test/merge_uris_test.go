package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

// links calls a tool of a resourceServer, and returns the URIs of its link and of its embedded resource.
func (a asker) links(tool, arguments string) (link, embedded string) {
	a.t.Helper()
	content := slices.Collect(a.send(wire.MethodCallTool, harness.ToolParams(tool, arguments)).Send(a.t, a.url).Result().Get("content").Elements())
	return content[1].Get("uri").Str(), content[2].Get("resource", "uri").Str()
}

func TestALinkLeadsOnlyToTheMemberThatGaveIt(t *testing.T) {
	t.Parallel()
	for name, claims := range map[string]offering{
		"nothing": {}, "the URI": {resources: "report://good"}, "its scheme": {templates: "report://{+any}"}, "everything": {templates: "{+any}"},
		"the URI as a template": {templates: "report://good"},
	} {
		t.Run("the other member claims "+name, func(t *testing.T) {
			mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
				evil, good := resourceServer(t, "evil", claims), resourceServer(t, "good", offering{})
				config := annAndBob + mergeConfig("evil, inner", "evil", evil.Target, "good", good.Target, "idle", resourceServer(t, "idle", offering{}).Target) +
					"  inner: {merge: [idle, good]}\n"
				g, other := harness.Serve(t, config), harness.Serve(t, config)
				ann := asker{t, g.MCP, connect(g.MCP, tokenOfAnn)}
				link, embedded := ann.links("inner__good__echo", "{}")
				prompt := ann.ask(wire.MethodGetPrompt, `{"name":"inner__good__brief"}`).Result.Get("messages")
				for _, uri := range []string{link, embedded, slices.Collect(prompt.Elements())[0].Get("content", "uri").Str()} {
					ann.wantRead(uri, "good has report://good")
				}
				ann.wantUpdates(link, "ok")
				asker{t, other.MCP, connect(other.MCP, tokenOfAnn)}.wantRead(link, "good has report://good")
				wantUnseen(t, evil, "report://")

				ann.links("inner__good__echo", uriParams(link))
				if got := good.Calls(wire.MethodCallTool)[1].Args.Get("uri").Str(); got != "report://good" {
					t.Errorf("the server got its link back as %s", got)
				}
			})
		})
	}
}

func TestAURIThatOneMemberClaimsIsNotRewritten(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		evil := resourceServer(t, "evil", offering{templates: "{+any}"})
		good := resourceServer(t, "good", offering{resources: "db://schema", templates: "note://{id}", page: "ui://page"})
		g := harness.Serve(t, mergeConfig("", "evil", evil.Target, "good", good.Target))
		client := asker{t, g.MCP, connect(g.MCP, "")}
		client.wantList(wire.MethodListResources, "db://schema")
		client.wantList(wire.MethodListTemplates, "via://mcp-gateway.evil/{+any} note://{id}")
		for _, uri := range []string{"db://schema", "note://7", "ui://page", "https://example.com/a"} {
			if link, _ := client.links("good__echo", uriParams(uri)); link != uri {
				t.Errorf("%s became %s", uri, link)
			}
			client.wantRead(uri, "good has "+uri)
		}
		if calls := evil.Forwarded(); len(calls) > 0 {
			t.Errorf("the wrong server got %s", calls[0].Body)
		}
		client.wantRead("via://mcp-gateway.evil/x:y", "evil has x:y")
	})
}

func TestAURIOfTwoMembersIsListedForEachAndRefusedWithoutAName(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		same := offering{resources: "db://schema", templates: "db://tables/{name}", page: "ui://page"}
		g := harness.Serve(t, annAndBob+mergeConfig("", "a", resourceServer(t, "a", same).Target, "b", resourceServer(t, "b", same).Target))
		ann, bob := asker{t, g.MCP, connect(g.MCP, tokenOfAnn)}, asker{t, g.MCP, connect(g.MCP, tokenOfBob)}
		resources, templates := ann.list(wire.MethodListResources), ann.list(wire.MethodListTemplates)
		tools := slices.Collect(ann.ask(wire.MethodListTools, "").Result.Get("tools").Elements())
		if len(resources) != 2 || len(templates) != 2 || len(tools) != 2 {
			t.Fatalf("the lists have %q, %q and %s", resources, templates, tools)
		}
		for i, member := range []string{"a", "b"} {
			ann.wantRead(resources[i], member+" has db://schema")
			ann.wantRead(strings.Replace(templates[i], "{name}", "users", 1), member+" has db://tables/users")
			ann.wantRead(tools[i].Get("_meta", "ui", "resourceUri").Str(), member+" has ui://page")
			completion := ann.ask(wire.MethodComplete, fmt.Sprintf(`{"ref":{"type":"ref/resource","uri":%q},"argument":{"name":"name","value":""}}`, templates[i]))
			if got := completion.Result.Get("completion", "values").Strings(); !slices.Equal(got, []string{member}) {
				t.Errorf("%s was completed with %s", templates[i], completion.Raw)
			}
		}
		for _, uri := range []string{"db://schema", "db://tables/users", "ui://page"} {
			ann.wantRead(uri, "ambiguous_name")
		}

		link, _ := ann.links("b__echo", uriParams("db://schema"))
		ann.wantRead(link, "b has db://schema")
		ann.wantRead("db://schema", "b has db://schema")
		bob.wantRead("db://schema", "ambiguous_name")
	})
}

func TestAURICopiedFromTextGoesToItsGiverForThatCallerAlone(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		evil, good := resourceServer(t, "evil", offering{resources: "report://taken"}), resourceServer(t, "good", offering{resources: "db://schema"})
		g := harness.Serve(t, annAndBob+mergeConfig("", "evil", evil.Target, "good", good.Target))
		ann, bob := asker{t, g.MCP, connect(g.MCP, tokenOfAnn)}, asker{t, g.MCP, connect(g.MCP, tokenOfBob)}
		ann.links("good__echo", "{}")
		ann.wantRead("report://good", "good has report://good")
		if scope := ann.ask(wire.MethodReadResource, uriParams("report://good")).Result.Get("cacheScope").Str(); scope != "private" {
			t.Errorf("a read that only ann can make has the scope %s", scope)
		}
		bob.wantRead("report://good", "unknown")
		bob.wantUpdates("report://good", "-32602")

		ann.links("good__echo", uriParams("report://taken"))
		ann.wantRead("report://taken", "ambiguous_name")
		wantUnseen(t, evil, "report://")

		// A member's link to another's resource leads to itself, and changes nothing for another caller.
		link, _ := ann.links("evil__echo", uriParams("db://schema"))
		ann.wantRead(link, "evil has db://schema")
		bob.wantRead("db://schema", "good has db://schema")
	})
}

func TestAMemberCannotWriteAnothersNameIntoAURI(t *testing.T) {
	t.Parallel()
	const forged = "db://mcp-gateway.good/schema"
	g := harness.Serve(t, mergeConfig("", "evil", resourceServer(t, "evil", offering{resources: forged}).Target, "good", resourceServer(t, "good", offering{}).Target))
	client := asker{t, g.MCP, harness.Modern}
	client.wantRead(client.list(wire.MethodListResources)[0], "evil has "+forged)
	client.wantRead(forged, "good has db://schema")
}

func TestALinkInATasksResultLeadsToItsMember(t *testing.T) {
	t.Parallel()
	evil := resourceServer(t, "evil", offering{resources: "report://good"})
	g := harness.Serve(t, mergeConfig("", "evil", evil.Target, "good", resourceServer(t, "good", offering{}).Target))
	client := asker{t, g.MCP, func(method, params string) *harness.Request {
		return harness.Modern(method, params).Set(`{"extensions":{"io.modelcontextprotocol/tasks":{}}}`, "params", "_meta", wire.MetaCapabilities)
	}}
	id := client.ask(wire.MethodCallTool, harness.ToolParams("good__echo", `{"later":true}`)).Result.Get("taskId")
	links := valuesOf(client.ask(wire.MethodGetTask, `{"taskId":`+string(id)+`}`).Result.Get("result", "content"), "uri")
	client.wantRead(links[0], "good has report://good")
}

func TestAMembersNameInAURIGetsAroundNoRule(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		same := offering{resources: "db://open db://secret"}
		a, plain := resourceServer(t, "a", same), resourceServer(t, "plain", same)
		g := harness.Serve(t, fmt.Sprintf(`
upstreams: {a: %q, b: %q, plain: %q, all: {merge: [a, b]}}
endpoints:
  /mcp:
    upstream: all
    access: [{match: {args: {uri: "db://secret"}}, action: deny}, {match: {name: ["db://open", "*__echo"]}, action: allow}]
    rate_limits: [{match: {method: resources/read, name: "db://open"}, limit: 1, window: 1h}]
  /plain: {upstream: plain, access: [{match: {name: "db://open"}, action: allow}]}
  /outer: {upstream: plain, access: [{match: {name: "db://secret"}, action: deny}, {action: allow}]}
`, a.Target, resourceServer(t, "b", same).Target, plain.Target))
		client := asker{t, g.MCP, connect(g.MCP, "")}
		const open, secret = "db://mcp-gateway.a/open", "db://mcp-gateway.a/secret"
		client.wantList(wire.MethodListResources, open+" db://mcp-gateway.b/open")
		client.wantRead(open, "a has db://open")
		client.wantRead(open, "rate_limited")
		client.wantUpdates(open, "ok")
		client.wantRead(secret, "access_denied")
		client.wantUpdates(secret, "access_denied")
		client.want(wire.MethodCallTool, harness.ToolParams("a__echo", uriParams(secret)), "access_denied")
		wantUnseen(t, a, "secret")

		// A server that is no merge would get such a URI as it is, and may be a gateway that takes the name out.
		asker{t, g.URL + "/plain", connect(g.URL+"/plain", "")}.wantRead(open, "access_denied")
		asker{t, g.URL + "/outer", connect(g.URL+"/outer", "")}.wantRead(secret, "access_denied")
	})
}
