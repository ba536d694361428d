package test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/authtest"
	"mcp-gateway/test/harness"
)

// newLoginPair starts two gateways with one public URL and one store file.
func newLoginPair(t *testing.T, setup loginSetup) (first, second *loginSite) {
	t.Helper()
	address := harness.FreeAddress(t)
	setup.top += "\nlisten: " + address + "\npublic_url: http://" + address + "\nstore: " + filepath.Join(harness.TempDir(t), "state.db")
	first = newLoginSite(t, setup)
	second = new(*first)
	second.config = strings.Replace(first.config, "listen: "+address, "", 1)
	second.Gateway = harness.Serve(t, second.config)
	return first, second
}

func (s *loginSite) restart() {
	s.t.Helper()
	s.Stop()
	http.DefaultClient.CloseIdleConnections()
	s.Gateway = harness.Start(s.t, harness.Options{Dir: s.Dir})
}

func (s *loginSite) listen(tokens wire.Value) *harness.Response {
	s.t.Helper()
	stream := harness.Modern("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`).Bearer(tokens.Get("access_token").Str()).Send(s.t, s.MCP)
	stream.Next()
	return stream
}

func (s *loginSite) revoke(subject string) {
	s.t.Helper()
	if code, stdout, stderr := harness.Run(s.t, harness.Options{Dir: s.Dir, Args: []string{"revoke", "--config", harness.ConfigFile, subject}}); code != 0 {
		s.t.Fatalf("revoke gave %d: %s%s", code, stdout, stderr)
	}
}

func (a *loginAttempt) revoke(tokens wire.Value) (status int) {
	status, _ = a.site.postForm("/oauth/revoke", url.Values{"token": {tokens.Get("refresh_token").Str()}, "client_id": a.query["client_id"]})
	return status
}

func (s *loginSite) awaitRefusal(tokens wire.Value) {
	s.t.Helper()
	harness.Eventually(s.t, "the token to be refused", func() bool { return refusalOf(s.call(tokens, "echo")) == "invalid_token" })
}

// isSignedIn reports whether the pages know a browser without sending it to the provider.
func (s *loginSite) isSignedIn(b *authtest.Browser) bool {
	s.t.Helper()
	b.StopAt = authtest.PathAuthorize
	defer func() { b.StopAt = loginReturn }()
	list, approval := b.Open(s.URL+"/oauth/connections"), b.Open(s.URL+"/oauth/approve?id=none")
	return list.Status == http.StatusOK || approval.Status == http.StatusNotFound
}

func wantStreamEnded(t *testing.T, stream *harness.Response) {
	t.Helper()
	if rest := stream.Rest(); len(rest) == 0 || !strings.Contains(string(rest[len(rest)-1].Raw), "invalid_token") {
		t.Errorf("the stream ended with %v", rest)
	}
}

// visit is a person who has logged in, has a stream open, and is signed in to the pages.
type visit struct {
	browser *authtest.Browser
	code    url.Values
	tokens  wire.Value
	stream  *harness.Response
}

func (a *loginAttempt) visit(person string, streamAt *loginSite) *visit {
	s := a.site
	s.t.Helper()
	v := &visit{browser: s.browser(person)}
	v.code = a.codeForm(a.read(v.browser.Press(v.browser.Open(a.url()), "allow")).Get("code"))
	v.tokens = s.wantTokens(v.code)
	v.stream = streamAt.listen(v.tokens)
	v.browser.Open(s.URL + "/oauth/connections")
	return v
}

func TestAnEndedLoginStopsEverywhereAndStaysEnded(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(a *loginAttempt, v *visit){
		"the command":     func(a *loginAttempt, _ *visit) { a.site.revoke("alice") },
		"the client":      func(a *loginAttempt, v *visit) { a.revoke(v.tokens) },
		"a replayed code": func(a *loginAttempt, v *visit) { a.site.wantNoTokens(v.code, http.StatusBadRequest, "invalid_grant") },
		"a replayed refresh token": func(a *loginAttempt, v *visit) {
			a.site.wantTokens(a.refreshForm(v.tokens))
			a.site.wantNoTokens(a.refreshForm(v.tokens), http.StatusBadRequest, "invalid_grant")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			first, second := newLoginPair(t, loginSetup{login: "refresh_grace: 0s"})
			a := first.attempt()
			alice, bob := a.visit("alice", second), a.visit("bob", second)
			if !second.isSignedIn(alice.browser) || !a.read(alice.browser.Open(a.url())).Has("code") {
				t.Fatal("her sign-in or her consent is not remembered")
			}
			end(a, alice)

			wantStreamEnded(t, alice.stream)
			first.awaitRefusal(alice.tokens)
			second.Reload(strings.Replace(second.config, "refresh_grace: 0s", "refresh_grace: 1s", 1))
			second.WaitMetric(1, "mcp_gateway_open_streams")
			first.restart()
			for _, s := range []*loginSite{first, second} {
				s.wantOutcome(alice.tokens, "echo", "invalid_token")
				s.wantOutcome(bob.tokens, "echo", "")
				if hers, his := s.isSignedIn(alice.browser), s.isSignedIn(bob.browser); hers || !his {
					t.Errorf("signed in: alice %t, bob %t", hers, his)
				}
			}

			// She may come back, but only by agreeing again.
			again := first.wantTokens(a.codeForm(a.read(alice.browser.Press(alice.browser.Open(a.url()), "allow")).Get("code")))
			second.wantOutcome(again, "echo", "")
			a.revoke(alice.tokens) // the old ones, which count for nothing now
			for _, v := range []*visit{alice, bob} {
				if !a.read(v.browser.Open(a.url())).Has("code") || v.browser.Open(first.URL+"/oauth/connections").Status != http.StatusOK {
					t.Error("consent is not remembered, or the page stays shut")
				}
			}
		})
	}
}

func TestANarrowedAllowOrGrantHoldsForTheTokensThatExist(t *testing.T) {
	t.Parallel()
	s := newLoginSite(t, loginSetup{
		login: "allow: [{claims: {groups: interns}}, {claims: {groups: eng}}]\ngrants: [{scopes: [admin], to: {subject: [bob, carol]}}]",
		top:   "endpoints: {/mcp: {upstream: a, access: [{match: {name: drop}, action: allow, scopes: [admin]}, {action: allow}]}}",
	})
	for person, group := range map[string]string{"alice": "interns", "bob": "eng", "carol": "eng"} {
		s.provider.SetPerson(person, inGroups(group))
	}
	a := s.attempt().with("scope", "admin")
	alice, bob, carol := a.visit("alice", s), a.visit("bob", s), a.logIn("carol")
	code := a.codeForm(a.answer("alice").Get("code"))
	s.wantTokens(a.refreshForm(alice.tokens))
	s.wantOutcome(carol, "drop", "")

	s.Reload(strings.NewReplacer("{claims: {groups: interns}}, ", "", "[bob, carol]", "[bob]").Replace(s.config))
	wantStreamEnded(t, alice.stream)
	s.wantOutcome(alice.tokens, "echo", "invalid_token")
	s.wantOutcome(carol, "drop", "insufficient_scope")
	s.wantOutcome(bob.tokens, "drop", "")
	if page := alice.browser.Open(s.URL + "/oauth/connections"); page.Status != http.StatusForbidden || !s.isSignedIn(bob.browser) {
		t.Errorf("her page has status %d, or bob is signed out", page.Status)
	}
	s.wantNoTokens(code, http.StatusBadRequest, "invalid_grant")
	s.wantNoTokens(a.refreshForm(alice.tokens), http.StatusBadRequest, "invalid_grant") // within refresh_grace
}

func TestEndingManyLoginsBringsNoneBack(t *testing.T) {
	t.Parallel()
	s := newLoginSite(t, loginSetup{top: "listen: " + harness.FreeAddress(t)})
	a := s.attempt()
	kept, bob := a.logIn("alice"), a.logIn("bob")
	var ended []wire.Value
	for range 40 {
		ended = append(ended, a.logIn("alice"))
		a.revoke(ended[len(ended)-1])
	}
	s.restart()
	for _, tokens := range ended {
		s.wantOutcome(tokens, "echo", "invalid_token")
	}
	s.wantOutcome(bob, "echo", "")
	s.wantOutcome(s.wantTokens(a.refreshForm(kept)), "echo", "")
}

func TestARevocationOutlastsAStoreThatIsDownOrPutBack(t *testing.T) {
	t.Parallel()
	s := newLoginSite(t, loginSetup{top: "store: state.db\nlisten: " + harness.FreeAddress(t)})
	a, path := s.attempt(), filepath.Join(s.Dir, "state.db")
	alice, bob, carol := a.logIn("alice"), a.logIn("bob"), a.logIn("carol")
	backup, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	s.revoke("alice")
	s.awaitRefusal(alice)

	harness.WriteFile(t, path, strings.Repeat("not a store", 1000))
	s.WaitLog("revocations unavailable")
	if status := a.revoke(carol); status != http.StatusServiceUnavailable {
		t.Errorf("revoking without a store gave %d", status)
	}
	check := func() {
		s.wantOutcome(alice, "echo", "invalid_token")
		s.wantOutcome(carol, "echo", "invalid_token")
		s.wantOutcome(bob, "echo", "")
	}
	check()

	harness.WriteFile(t, path, string(backup))
	s.WaitLog("revocations available again")
	s.restart()
	check()
	s.wantNoTokens(a.refreshForm(carol), http.StatusBadRequest, "invalid_grant")
}

func TestABlockedPersonGetsNoTokenAndNoPage(t *testing.T) {
	t.Parallel()
	s := newLoginSite(t, loginSetup{auth: "blocked: [nobody]"})
	a := s.attempt()
	alice, bob := a.visit("alice", s), a.visit("bob", s)
	code, current := a.codeForm(a.answer("alice").Get("code")), s.wantTokens(a.refreshForm(alice.tokens))

	s.Reload(strings.Replace(s.config, "[nobody]", `["al*"]`, 1))
	for _, form := range []url.Values{code, a.refreshForm(current), a.refreshForm(alice.tokens)} {
		s.wantNoTokens(form, http.StatusBadRequest, "invalid_grant")
	}
	if answer := a.answer("alice"); answer.Has("code") || !strings.Contains(answer.Get("error_description"), "auth.blocked") {
		t.Errorf("logging in gave %v", answer)
	}
	for _, path := range []string{"/oauth/connections", "/oauth/approve?id=none"} {
		if page := alice.browser.Open(s.URL + path); page.Status != http.StatusForbidden || !strings.Contains(page.Body, "auth.blocked") {
			t.Errorf("%s gave %d: %s", path, page.Status, page.Body)
		}
	}
	if s.wantOutcome(s.wantTokens(a.refreshForm(bob.tokens)), "echo", ""); !s.isSignedIn(bob.browser) {
		t.Error("bob is signed out")
	}

	s.Reload(s.config)
	s.wantOutcome(s.wantTokens(a.refreshForm(current)), "echo", "")
}

func TestABlockAtOneEndpointWithholdsOnlyItsTokens(t *testing.T) {
	t.Parallel()
	s := newLoginSite(t, loginSetup{top: "endpoints: {/mcp: a, /other: a}"})
	s.Reload(strings.NewReplacer("login:", "login: &login", "/other: a", "/other: {upstream: a, auth: {login: *login, blocked: [alice]}}").Replace(s.config))
	s.wantOutcome(s.attempt().logIn("alice"), "echo", "")
	other := s.attempt().with("resource", s.URL+"/other")
	if other.logIn("bob"); other.answer("alice").Has("code") {
		t.Error("she got a code for the endpoint that blocks her")
	}
}

func TestARevokedPersonDoesNotFinishConnectingAServer(t *testing.T) {
	t.Parallel()
	m := newTeam(t, "modern")
	browser := authtest.NewBrowser(t, "alice")
	invitation := browser.Open(m.link("alice", "whoami"))
	browser.StopAt = "/tracker/callback"
	back := browser.Press(invitation, "allow").URL.String()
	m.Reload(strings.Replace(m.config, `[{subject: "*"}]`, "[{subject: bob}]", 1))
	if browser.StopAt = ""; browser.Open(back).Status != http.StatusForbidden || m.server.with(nil).Exchanges != 0 {
		t.Error("the connection was made")
	}
	m.connect("bob", "bob-at-work", m.link("bob", "whoami"))
}
