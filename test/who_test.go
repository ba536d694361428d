package test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/authtest"
	"mcp-gateway/test/harness"
)

const ruledTools = `[{"name":"read","annotations":{"readOnlyHint":true,"destructiveHint":true}},{"name":"add","annotations":{"destructiveHint":false}},{"name":"drop"}]`

// ruledSite is one endpoint with rules, in front of a server or of a merge that has it, for clients of one era.
type ruledSite struct {
	*harness.Gateway
	t      *testing.T
	issuer *authtest.Issuer
	// up is the endpoint's upstream, and canary another for routes to name.
	up, canary *harness.Upstream
	modern     bool
	merged     bool
	// prefix begins the tools' names, and stands for @ in a config.
	prefix string
}

// inEachSetting runs a test in both eras, alone and merged.
func inEachSetting(t *testing.T, test func(t *testing.T, s *ruledSite)) {
	t.Helper()
	t.Parallel()
	for _, name := range []string{"modern alone", "modern merged", "legacy alone", "legacy merged"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newRuledSite(t, strings.HasPrefix(name, "modern"), strings.HasSuffix(name, "merged")))
		})
	}
}

func newRuledSite(t *testing.T, modern, merged bool) *ruledSite {
	t.Helper()
	s := &ruledSite{t: t, issuer: authtest.Start(t), modern: modern, merged: merged}
	s.up = harness.NewUpstream(t, harness.UpstreamOptions{Name: "stable", Tools: ruledTools})
	s.canary = harness.NewUpstream(t, harness.UpstreamOptions{Name: "canary", Tools: `[{"name":"read"},{"name":"new"}]`})
	if merged {
		s.prefix = "db__"
	}
	return s
}

// config takes the endpoint's keys, and lines for the top level.
func (s *ruledSite) config(endpoint, top string) string {
	upstreams := "{main: %q, next: %q}"
	if s.merged {
		upstreams = "{a: %q, b: %q, main: {merge: [{upstream: a, prefix: db}]}, next: {merge: [{upstream: b, prefix: db}]}}"
	}
	if !strings.Contains(top, "auth:") {
		top += "\nauth: {issuers: [ISSUER]}"
	}
	top = strings.ReplaceAll(top, "ISSUER", fmt.Sprintf("{issuer: %q, audiences: [gateway]}", s.issuer.URL))
	return fmt.Sprintf("upstreams: "+upstreams+"\nendpoints:\n  /mcp:\n    upstream: main%s\n%s", s.up.Target, s.canary.Target,
		strings.NewReplacer("@", s.prefix, "\n", "\n    ").Replace(endpoint), top)
}

func (s *ruledSite) serve(endpoint, top string) {
	s.Gateway = harness.Serve(s.t, s.config(endpoint, top))
}

// ruledClient is one person's client.
type ruledClient struct {
	site                *ruledSite
	token, capabilities string
	session             *harness.Session
}

func (s *ruledSite) client(subject string, claims authtest.Claims) *ruledClient {
	return s.clientWith("{}", subject, claims)
}

func (s *ruledSite) clientWith(capabilities, subject string, claims authtest.Claims) *ruledClient {
	all := authtest.Claims{"sub": subject, "aud": "gateway"}
	maps.Copy(all, claims)
	return s.clientOf(s.issuer.JWT(all), capabilities)
}

func (s *ruledSite) clientOf(token, capabilities string) *ruledClient {
	c := &ruledClient{site: s, token: token, capabilities: capabilities}
	if !s.modern {
		c.session = harness.Initialize(capabilities).Bearer(token).Open(s.t, s.MCP)
	}
	return c
}

func (c *ruledClient) request(method, params string) *harness.Request {
	if c.session != nil {
		return c.session.Request(method, params)
	}
	return harness.Modern(method, params).Set(c.capabilities, "params", "_meta", wire.MetaCapabilities).Bearer(c.token)
}

func (c *ruledClient) toolCall(tool, arguments string) *harness.Request {
	return c.request(wire.MethodCallTool, harness.ToolParams(c.site.prefix+tool, arguments))
}

func (c *ruledClient) call(tool, arguments string) *harness.Response {
	c.site.t.Helper()
	return c.toolCall(tool, arguments).Send(c.site.t, c.site.MCP)
}

func (c *ruledClient) wantTools(want ...string) {
	c.site.t.Helper()
	var got []string
	for tool := range c.request(wire.MethodListTools, "").Send(c.site.t, c.site.MCP).Result().Get("tools").Elements() {
		got = append(got, strings.TrimPrefix(tool.Get("name").Str(), c.site.prefix))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		c.site.t.Errorf("the list has %q, want %q", got, want)
	}
}

func (s *ruledSite) wantCalls(want int) {
	s.t.Helper()
	if got := len(s.up.Calls(wire.MethodCallTool)) + len(s.canary.Calls(wire.MethodCallTool)); got != want {
		s.t.Errorf("the servers got %d calls, want %d", got, want)
	}
}

func TestRulesTellPeopleAndGroupsApart(t *testing.T) {
	inEachSetting(t, func(t *testing.T, s *ruledSite) {
		s.serve(`
access:
  - {match: {subject: [ci-*, bot-*], name: "@drop"}, action: deny, message: "Ask the DBAs."}
  - {match: {claims: {realm.roles: dba, "https://example.com/level": "3"}}, action: allow}
  - {match: {name: "@add"}, action: deny, when: "args.rows > 10"}
  - {match: {claims: {groups: [eng, ops]}, name: ["@read", "@add"]}, action: allow}`, "log: {claims: [groups, realm.name, absent]}")
		admin := authtest.Claims{"realm": authtest.Claims{"roles": []string{"x", "dba"}, "name": "acme"}, "https://example.com/level": 3}
		dba, bot := s.client("ana", admin), s.client("bot-7", admin)
		engineer, stranger := s.client("eve", authtest.Claims{"groups": []string{"all", "eng"}}), s.client("sam", nil)
		dba.wantTools("read", "add", "drop")
		bot.wantTools("read", "add")
		engineer.wantTools("read", "add")
		stranger.wantTools()

		refused := bot.call("drop", `{}`)
		text, id := refused.WantInBand("access_denied"), harness.Failure(refused.Answer()).Get("data", "refusalId").Str()
		if line := s.WaitLog("request", "refusal_id", id); !strings.Contains(text, "Ask the DBAs.") || !strings.Contains(text, id) ||
			line.Get("subject").Str() != "bot-7" || line.Get("claims", "realm.name").Str() != "acme" {
			t.Errorf("the caller is told %q, and the log has %s", text, line)
		}
		for _, arguments := range []string{`{"rows":11}`, `{}`, `{"rows":"1"}`} { // an error denies too
			engineer.call("add", arguments).WantInBand("access_denied")
		}
		engineer.call("drop", `{}`).WantInBand("access_denied")
		stranger.call("read", `{}`).WantInBand("access_denied")
		if missing := s.WaitLog("request", "subject", "sam", "decision", "deny").Get("missing_claims").Strings(); !slices.Contains(missing, "groups") {
			t.Errorf("the log names %q as missing", missing)
		}
		s.wantCalls(0)

		dba.call("drop", `{}`).Result()
		bot.call("add", `{"rows":99}`).Result()
		engineer.call("add", `{"rows":10}`).Result()
		s.wantCalls(3)
		if line := s.WaitLog("request", "subject", "eve", "rule", "access[3]"); string(line.Get("claims")) != `{"groups":["all","eng"]}` {
			t.Errorf("the log has %s", line)
		}
	})
}

func TestAGroupHasItsOwnRouteAndATeamItsOwnCount(t *testing.T) {
	inEachSetting(t, func(t *testing.T, s *ruledSite) {
		s.serve(`
routes: [{match: {claims: {groups: canary}}, upstream: next}]
rate_limits:
  - {match: {method: tools/call}, per: claims.team, limit: 2, window: 1h}
  - {match: {method: tools/call, subject: slow}, limit: 1, window: 1h}`, "")
		early := s.client("ana", authtest.Claims{"groups": []string{"canary"}, "team": "red"})
		late := s.client("eve", authtest.Claims{"groups": []string{"eng"}, "team": "red"})
		early.wantTools("read", "new")
		late.wantTools("read", "add", "drop")
		if first, second := early.call("read", `{}`).Text(), late.call("read", `{}`).Text(); first != "canary" || second != "stable" {
			t.Errorf("the calls went to %s and %s", first, second)
		}
		late.call("read", `{}`).WantInBand("rate_limited")
		s.client("two", authtest.Claims{"team": []string{"blue", "red"}}).call("read", `{}`).WantInBand("rate_limited")

		slow := s.client("slow", authtest.Claims{"team": []string{"blue", "blue"}})
		slow.call("read", `{}`).Result()
		slow.call("read", `{}`).WantInBand("rate_limited")
		s.client("bob", authtest.Claims{"team": "blue"}).call("read", `{}`).Result()

		s.client("none-1", nil).call("read", `{}`).Result()
		s.client("none-2", nil).call("read", `{}`).Result()
		s.client("none-3", nil).call("read", `{}`).WantInBand("rate_limited")
		if line := s.WaitLog("request", "subject", "none-3", "decision", "deny"); string(line.Get("missing_claims")) != `["team"]` {
			t.Errorf("the log has %s", line)
		}
		s.wantCalls(6)
	})
}

func TestWhatARouteChoseByCallerIsPrivate(t *testing.T) {
	t.Parallel()
	s := newRuledSite(t, true, false)
	s.canary = harness.NewUpstream(t, harness.UpstreamOptions{On: map[string]func(*harness.Call){
		wire.MethodReadResource: func(c *harness.Call) {
			c.Answer(`{"resultType":"complete","contents":[],"ttlMs":1000,"cacheScope":"public"}`)
		},
	}})
	s.serve("\nroutes: [{match: {subject: ana}, upstream: next}]", "")
	if result := s.client("ana", nil).request(wire.MethodReadResource, `{"uri":"file:///a"}`).Send(t, s.MCP).Result(); result.Get("cacheScope").Str() != "private" {
		t.Errorf("got %s", result)
	}
}

func TestRulesByAnnotationJudgeTheToolThatWouldRun(t *testing.T) {
	inEachSetting(t, func(t *testing.T, s *ruledSite) {
		s.serve(`
routes: [{match: {args: {next: "true"}}, upstream: next}]
access:
  - {match: {annotations: {destructiveHint: true}}, action: deny}
  - {action: allow}`, "")
		c := s.client("ana", nil)
		c.call("drop", `{}`).WantInBand("access_denied")
		c.call("read", `{"next":true}`).WantInBand("access_denied") // there it has no hints
		s.wantCalls(0)
		c.wantTools("read", "add")
		c.call("read", `{}`).Result()
		c.call("add", `{}`).Result()
		c.request(wire.MethodGetPrompt, `{"name":"`+s.prefix+`p"}`).Send(t, s.MCP).Result()
		if text := c.call("unlisted", `{}`).WantInBand("access_denied"); !strings.Contains(text, "does not list") {
			t.Errorf("the caller is told %q", text)
		}
		s.wantCalls(2)
	})
}

func TestARuleByAnnotationFailsClosedWithoutAList(t *testing.T) {
	inEachSetting(t, func(t *testing.T, s *ruledSite) {
		s.up = harness.NewUpstream(t, harness.UpstreamOptions{On: map[string]func(*harness.Call){
			wire.MethodListTools: func(c *harness.Call) { c.Fail(http.StatusOK, wire.CodeInternalError, "broken") },
		}})
		s.serve(`
access:
  - {match: {name: "@drop", annotations: {openWorldHint: false}}, action: deny}
  - {action: allow}`, "")
		c := s.client("ana", nil)
		if response := c.call("drop", `{}`); s.merged { // whose list just lacks that member's tools
			response.WantInBand("access_denied")
		} else {
			response.WantInBand("annotations_unavailable")
		}
		s.wantCalls(0)
		c.call("read", `{}`).Result()
	})
}

func TestAuditModeLogsWhatItLetsPass(t *testing.T) {
	inEachSetting(t, func(t *testing.T, s *ruledSite) {
		s.serve(`
access_mode: audit
access:
  - {name: careful, match: {name: "@add"}, action: confirm}
  - {name: scoped, match: {name: "@read"}, action: allow, scopes: [read]}`, "log: {requests: false}")
		c := s.client("ana", nil)
		c.wantTools("read", "add", "drop")
		for tool, want := range map[string][2]string{
			"drop": {"default", "access_denied"}, "add": {"careful", "confirmation_required"}, "read": {"scoped", "insufficient_scope"},
		} {
			if text := c.call(tool, `{}`).Text(); text != "stable" {
				t.Errorf("%s gave %q", tool, text)
			}
			s.WaitLog("request", "name", s.prefix+tool, "decision", "allow", "rule", want[0], "would_refuse", want[1], "level", "WARN")
		}
		for path, want := range map[string]string{"/": "AUDIT MODE", "/status.json": `"audit_mode":true`} {
			if body := (&harness.Request{Verb: http.MethodGet}).Send(t, s.AdminURL+path).Body(); !strings.Contains(body, want) {
				t.Errorf("%s lacks %s", path, want)
			}
		}
		if !strings.Contains(s.Stderr(), "AUDIT MODE") {
			t.Error("the log does not say that audit mode is on")
		}
	})
}
