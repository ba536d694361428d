package test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/authtest"
	"mcp-gateway/test/harness"
)

const (
	accessRules = `
endpoints:
  /mcp:
    upstream: a
    access:
      - {match: {name: ["drop_*", "file:///secret/*"]}, action: deny}
      - {name: sql, match: {name: execute_sql}, action: allow, scopes: [sql:read], when: "args.region in claims.regions"}
      - {match: {name: audit}, action: allow, when: "subject == 'auditor'"}
      - {match: {name: [echo, "file:///*"]}, action: allow}
`
	accessTools = `[{"name":"echo"},{"name":"drop_table"},{"name":"execute_sql"},{"name":"audit"},{"name":"unruled"}]`
)

func TestAccessRulesKeepRequestsFromTheUpstream(t *testing.T) {
	t.Parallel()
	issuer, up := authtest.Start(t), harness.NewUpstream(t, harness.UpstreamOptions{Tools: accessTools, On: doorScript{"logging/setLevel": pingClient}})
	g := harness.Serve(t, oauthConfig(issuer, up, "")+accessRules)
	token := oauthToken(issuer, "alice", "mcp sql:read")
	session := harness.Initialize("{}").Bearer(token).Open(t, g.MCP)
	before := len(up.Forwarded())

	for _, request := range []*harness.Request{
		harness.CallTool("drop_table", `{}`),
		harness.CallTool("unruled", `{}`),
		harness.CallTool("audit", `{}`),
		harness.CallTool("execute_sql", `{"region":"us"}`),
		harness.CallTool("execute_sql", `{}`),
		session.CallTool("drop_table", `{}`).With("Mcp-Name", "echo"),
		harness.Modern("resources/read", `{"uri":"file:///public/../secret/a"}`),
		harness.Modern("resources/read", `{"uri":"file:///%73ecret/a"}`),
		session.Request("resources/subscribe", `{"uri":"file:///secret/a"}`),
		harness.Modern("subscriptions/listen", `{"notifications":{"resourceSubscriptions":["file:///a","file:///secret/a"]}}`),
		harness.Modern("completion/complete", `{"ref":{"type":"ref/resource","uri":"file:///secret/{name}"},"argument":{"name":"name","value":""}}`),
		harness.Modern("completion/complete", `{"ref":{"type":"ref/prompt","name":"drop_hint"},"argument":{"name":"a","value":""}}`),
	} {
		request.Bearer(token).Send(t, g.MCP).WantInBand("access_denied")
	}
	harness.CallTool("execute_sql", `{"region":"eu","Region":"us"}`).Bearer(token).Send(t, g.MCP).WantInBand("ambiguous_keys")

	narrow := harness.CallTool("execute_sql", `{"region":"eu"}`).Bearer(oauthToken(issuer, "alice", "mcp")).Send(t, g.MCP)
	narrow.WantRefusal(http.StatusForbidden, "insufficient_scope")
	if challenge := narrow.Header.Get("WWW-Authenticate"); !strings.Contains(challenge, `error="insufficient_scope", scope="mcp sql:read", resource_metadata=`) {
		t.Errorf("the challenge is %q", challenge)
	}
	if seen := up.Forwarded()[before:]; len(seen) > 0 {
		t.Fatalf("the upstream saw %s", seen[0].Body)
	}

	harness.CallTool("execute_sql", `{"region":"eu"}`).Bearer(token).Send(t, g.MCP).Result()
	harness.Modern("server/discover", "").Bearer(token).Send(t, g.MCP).Result()
	session.Request("ping", "").Send(t, g.MCP).Result()
	_, asked := pingedIDs(t, session, g.MCP)
	session.Post(`{"jsonrpc":"2.0","id":`+asked+`,"result":{}}`).Send(t, g.MCP).WantStatus(http.StatusAccepted)
	harness.Modern("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`).Bearer(token).Send(t, g.MCP).WantStatus(http.StatusOK).Close()
}

func TestListsAreFilteredInEveryFormOfReply(t *testing.T) {
	t.Parallel()
	const list = `{"tools":` + accessTools + `,"ttlMs":60000,"cacheScope":"public"}`
	for _, form := range []string{"json", "sse"} {
		issuer := authtest.Start(t)
		up := harness.NewUpstream(t, harness.UpstreamOptions{On: map[string]func(*harness.Call){
			"tools/list": func(c *harness.Call) {
				if form == "sse" {
					c.Stream(": thinking\n\n")
				}
				c.Answer(list)
			},
			"logging/setLevel": pingClient,
			http.MethodGet: func(c *harness.Call) {
				c.Emit(`{"jsonrpc":"2.0","id":1,"result":` + list + `}`)
			},
		}})
		g := harness.Serve(t, oauthConfig(issuer, up, "")+accessRules)

		// The second caller is served from the cache that the first has filled.
		for _, subject := range []string{"auditor", "alice"} {
			token, want := oauthToken(issuer, subject, ""), []string{"echo", "execute_sql"}
			if subject == "auditor" {
				want = append(want, "audit")
			}
			session := harness.Initialize("{}").Bearer(token).Open(t, g.MCP)
			event, _ := pingedIDs(t, session, g.MCP)
			for way, request := range map[string]*harness.Request{
				"modern":  harness.Modern("tools/list", "").Bearer(token),
				"legacy":  session.Request("tools/list", ""),
				"resumed": session.Bodiless(http.MethodGet).With("Last-Event-ID", event),
			} {
				result := request.Send(t, g.MCP).Result()
				var names []string
				for tool := range result.Get("tools").Elements() {
					names = append(names, tool.Get("name").Str())
				}
				if !slices.Equal(names, want) || result.Get("cacheScope").Str() != "private" {
					t.Errorf("%s, %s, for %s: %s", form, way, subject, result)
				}
			}
		}
	}
}

func TestProbeWarnsOfRulesThatMatchNothing(t *testing.T) {
	t.Parallel()
	up := harness.NewUpstream(t, harness.UpstreamOptions{
		Tools: `[{"name":"query","inputSchema":{"properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}]`,
	})
	code, stdout, stderr := harness.Run(t, harness.Options{Args: []string{"check", "--probe", "--config", harness.ConfigFile}, Config: harness.Config(`
upstreams: {a: {targets: ["` + up.Target + `"]}}
endpoints:
  /mcp:
    upstream: a
    routes: [{match: {params: {Region: eu}}, upstream: a}, {match: {params: {Regoin: eu}}, upstream: a}]
    access: [{match: {name: qeury}, action: deny}, {match: {name: "que*"}, action: allow}, {action: deny}]
`)})
	said := stdout + stderr
	if code != 0 || strings.Count(said, "matches no listed") != 2 || !strings.Contains(said, "routes[1]") || !strings.Contains(said, "access[0]") {
		t.Errorf("exit %d:\n%s", code, said)
	}
}

func TestAuditLine(t *testing.T) {
	t.Parallel()
	issuer, up := authtest.Start(t), harness.NewUpstream(t, harness.UpstreamOptions{Tools: accessTools})
	g := harness.Serve(t, oauthConfig(issuer, up, "")+accessRules)
	const subject, traceID = "alice\n{\"msg\":\"forged\"}", "4bf92f3577b34da6a3ce929d0e0e4736"
	token := oauthToken(issuer, subject, "sql:read")
	session := harness.Initialize("{}").Bearer(token).Open(t, g.MCP)
	session.CallTool("execute_sql", `{"region":"eu","query":"private-query"}`).With("Traceparent", "00-"+traceID+"-00f067aa0ba902b7-01").Send(t, g.MCP).Result()
	session.CallTool("execute_sql", `{"region":"private-region"}`).Send(t, g.MCP).WantInBand("access_denied")
	session.Request("tools/call", `{"name":"drop_\r\n{\"msg\":\"forged\"}"}`).Send(t, g.MCP).WantInBand("access_denied")

	allowed := g.WaitLog("request", "name", "execute_sql", "decision", "allow")
	for key, want := range map[string]string{
		"subject": subject, "issuer": issuer.URL, "endpoint": "/mcp", "method": "tools/call", "rule": "sql", "upstream": "a", "outcome": "ok", "trace_id": traceID,
	} {
		if got := allowed.Get(key).Str(); got != want {
			t.Errorf("%s is %q, want %q", key, got, want)
		}
	}
	denied := g.WaitLog("request", "decision", "deny", "rule", "sql", "reason", string(wire.ReasonDenied))
	if hash := allowed.Get("session").Str(); hash == "" || hash != denied.Get("session").Str() || !allowed.Get("duration_ms").IsNumber() {
		t.Errorf("allowed: %s\ndenied: %s", allowed, denied)
	}
	g.WaitLog("request", "decision", "deny", "rule", "access[0]")
	upstreamSession := up.Calls("tools/call")[0].HTTP.Header.Get("Mcp-Session-Id")
	for _, secret := range []string{token, session.ID, upstreamSession, "private-query", "private-region", `{"msg":"forged"}`} {
		if strings.Contains(g.Stderr(), secret) {
			t.Errorf("the log holds %q", secret)
		}
	}
}
