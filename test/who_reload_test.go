//go:build unix

package test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/authtest"
	"mcp-gateway/test/harness"
)

// listen opens the client's standing stream.
func (c *ruledClient) listen() *harness.Response {
	c.site.t.Helper()
	if c.session != nil {
		return c.session.Bodiless(http.MethodGet).Send(c.site.t, c.site.MCP).WantStatus(http.StatusOK)
	}
	stream := c.request(wire.MethodListen, `{"notifications":{"toolsListChanged":true}}`).Send(c.site.t, c.site.MCP)
	stream.Next()
	return stream
}

func TestABlockedSubjectIsShutOutAtTheReload(t *testing.T) {
	inEachSetting(t, func(t *testing.T, s *ruledSite) {
		s.up = harness.NewUpstream(t, harness.UpstreamOptions{Tools: ruledTools, On: map[string]func(*harness.Call){
			wire.MethodCallTool: func(c *harness.Call) {
				if c.Name != "add" {
					c.Default()
					return
				}
				c.Emit(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":` + string(c.ProgressToken) + `,"progress":1}}`)
				<-c.Gone()
			},
		}})
		// The endpoint's own auth does not undo the top level's list.
		endpoint := "\nauth: {issuers: [{issuer: " + s.issuer.URL + ", audiences: [gateway]}]}"
		s.serve(endpoint, "")
		blocked, other := s.client("user-1", nil), s.client("user-2", nil)
		stream, running := blocked.listen(), blocked.toolCall("add", `{}`).Set("7", "params", "_meta", "progressToken").Send(t, s.MCP)
		running.Next()
		s.Reload(s.config(endpoint, "auth: {issuers: [ISSUER], blocked: [user-1]}"))

		stream.Rest()
		if answer := running.Answer(); harness.Failure(answer) == nil {
			t.Errorf("the running call ended with %s", answer.Raw)
		}
		response := blocked.call("read", `{}`)
		if response.WantRefusal(http.StatusForbidden, "subject_blocked"); response.Header.Get("WWW-Authenticate") != "" {
			t.Error("the refusal invites a login")
		}
		s.WaitLog("request", "subject", "user-1", "reason", "subject_blocked", "status", "403")
		s.wantCalls(1)
		other.call("read", `{}`).Result()
	})
}

func TestAReloadTellsTheGroupWhoseListItChanges(t *testing.T) {
	inEachSetting(t, func(t *testing.T, s *ruledSite) {
		rules := func(group string) string {
			return "\naccess: [{match: {name: '@drop', claims: {groups: " + group + "}}, action: deny}, {action: allow}]"
		}
		s.serve(rules("interns"), "")
		c := s.client("ana", authtest.Claims{"groups": []string{"eng"}})
		stream := c.listen()
		s.Reload(s.config(rules("eng"), ""))
		if m := stream.Next(); m.Method != wire.NotifyToolsChanged {
			t.Errorf("the stream gave %s", m.Raw)
		}
		c.wantTools("read", "add")
		s.Reload(s.config(rules("eng")+"\naccess_mode: audit", ""))
		if m := stream.Next(); m.Method != wire.NotifyToolsChanged {
			t.Errorf("the stream gave %s", m.Raw)
		}
		c.wantTools("read", "add", "drop")
	})
}

func TestAnOpenQuestionOutlastsAReload(t *testing.T) {
	inEachSetting(t, func(t *testing.T, s *ruledSite) {
		s.serve(confirmRules, "")
		c := s.clientWith(canElicit, "ana", nil)
		yes, no := c.ask(c.toolCall("drop", `{}`)), c.ask(c.toolCall("drop", `{}`).ID("2"))
		s.Reload(s.config("\naccess: [{match: {name: '@add'}, action: confirm}, {action: allow}]", ""))
		wantToolRefusal(t, no.answer("decline"), "not_confirmed") // though no rule would ask now
		yes.answer("accept").Result()
		s.wantCalls(1)
	})
}

func TestANoStandsAfterTheLastConfirmRuleHasGone(t *testing.T) {
	inEachSetting(t, func(t *testing.T, s *ruledSite) {
		s.serve(confirmRules, "")
		c := s.clientWith(canElicit, "ana", nil)
		q := c.ask(c.toolCall("drop", `{}`))
		s.Reload(s.config("", ""))
		wantToolRefusal(t, q.answer("decline"), "not_confirmed")
		s.wantCalls(0)
	})
}

func TestANewDenyEndsAQuestionWhoseTokenHasExpired(t *testing.T) {
	t.Parallel()
	s := newRuledSite(t, false, false)
	top := "auth: {issuers: [{issuer: " + s.issuer.URL + ", audiences: [gateway], leeway: 1ms}]}"
	s.serve(confirmRules, top)
	c := s.clientWith(canElicit, "ana", nil)
	var q *openQuestion
	var brief string
	harness.Eventually(t, "a call within its token's life", func() bool {
		brief = s.issuer.JWT(authtest.Claims{"sub": "ana", "aud": "gateway", "exp": time.Now().Unix() + 1})
		call := c.toolCall("drop", `{}`).Bearer(brief)
		if response := call.Send(t, s.MCP); response.Status == http.StatusOK {
			q = c.questionIn(call, response)
		}
		return q != nil
	})
	harness.Eventually(t, "the token's end", func() bool {
		return c.request(wire.MethodPing, "").ID("2").Bearer(brief).Send(t, s.MCP).Status == http.StatusUnauthorized
	})
	s.Reload(s.config("\naccess: [{action: deny}]", top))
	if answer := q.response.Answer(); !strings.Contains(string(answer.Raw), "denies this request") {
		t.Errorf("the call ended with %s", answer.Raw)
	}
	q.reply("accept").Send(t, s.MCP).Rest()
	s.wantCalls(0)
}
