package test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/authtest"
	"mcp-gateway/test/harness"
)

// Nothing listens at loginRedirect: browsers stop before it.
const (
	loginReturn   = "/back-to-client"
	loginRedirect = "http://127.0.0.1:7777" + loginReturn
)

// loginSite is a gateway with auth.login, its provider and its upstream.
type loginSite struct {
	*harness.Gateway
	t        *testing.T
	provider *authtest.Issuer
	up       *harness.Upstream
	config   string
}

// loginSetup holds lines to add under auth.login, under auth, and at the top level.
type loginSetup struct {
	login, auth, top string
	files            map[string]string
}

func newLoginSite(t *testing.T, setup loginSetup) *loginSite {
	t.Helper()
	s := &loginSite{t: t, provider: authtest.Start(t), up: harness.NewUpstream(t, harness.UpstreamOptions{Name: "reached"})}
	for key, line := range map[string]string{"scopes:": "[openid, offline_access]", "claims:": "[email, groups]", "allow:": `[{subject: "*"}]`} {
		if !strings.Contains("\n"+setup.login, "\n"+key) {
			setup.login += "\n" + key + " " + line
		}
	}
	if !strings.Contains(setup.top, "endpoints:") {
		setup.top += "\nendpoints: {/mcp: a, /other: a}"
	}
	s.config = fmt.Sprintf(`
auth:
  login:
    issuer: %s
    client_id: %s
    client_secret: %q
    %s
  %s
upstreams: {a: {targets: [%q], identity_headers: {X-User: subject, X-Issuer: issuer}}}
%s`, s.provider.URL, authtest.ClientID, authtest.ClientSecret, strings.ReplaceAll(setup.login, "\n", "\n    "),
		strings.ReplaceAll(setup.auth, "\n", "\n  "), s.up.Target, setup.top)
	s.Gateway = harness.Start(t, harness.Options{Config: harness.Config(s.config), Files: setup.files})
	return s
}

func (s *loginSite) browser(person string) *authtest.Browser {
	b := authtest.NewBrowser(s.t, person)
	b.StopAt = loginReturn
	return b
}

// post also suits other goroutines than the test's.
func (s *loginSite) post(path, mediaType, body string) (status int, answer wire.Value) {
	reply, err := http.Post(s.URL+path, mediaType, strings.NewReader(body))
	if err != nil {
		s.t.Error(err)
		return 0, nil
	}
	defer reply.Body.Close()
	answer, _ = io.ReadAll(reply.Body)
	return reply.StatusCode, answer
}

func (s *loginSite) postForm(path string, form url.Values) (status int, answer wire.Value) {
	return s.post(path, "application/x-www-form-urlencoded", form.Encode())
}

// loginAttempt is one authorization request of a client's, which a test may change before it is sent.
type loginAttempt struct {
	site     *loginSite
	query    url.Values
	verifier string
}

// attempt registers a new client.
func (s *loginSite) attempt() *loginAttempt {
	s.t.Helper()
	return s.attemptAs(s.register(`{"client_name":"Test client","redirect_uris":["` + loginRedirect + `"]}`).Get("client_id").Str())
}

func (s *loginSite) register(metadata string) wire.Value {
	s.t.Helper()
	status, answer := s.post("/oauth/register", wire.MediaJSON, metadata)
	if status != http.StatusCreated {
		s.t.Fatalf("registration gave %d: %s", status, answer)
	}
	return answer
}

func (s *loginSite) attemptAs(clientID string) *loginAttempt {
	verifier := oauth2.GenerateVerifier()
	return &loginAttempt{s, url.Values{
		"response_type": {"code"}, "client_id": {clientID}, "redirect_uri": {loginRedirect}, "state": {rand.Text()}, "resource": {s.MCP},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(verifier)}, "code_challenge_method": {"S256"},
	}, verifier}
}

func (a *loginAttempt) with(name, value string) *loginAttempt {
	a.query.Set(name, value)
	return a
}

func (a *loginAttempt) url() string { return a.site.URL + "/oauth/authorize?" + a.query.Encode() }

// answer consents and signs in, and returns what the client is told.
func (a *loginAttempt) answer(person string) url.Values {
	a.site.t.Helper()
	b := a.site.browser(person)
	return a.read(b.Press(b.Open(a.url()), "allow"))
}

func (a *loginAttempt) read(page *authtest.Page) url.Values {
	a.site.t.Helper()
	answer := page.URL.Query()
	if !strings.HasPrefix(page.URL.String(), a.query.Get("redirect_uri")) || answer.Get("state") != a.query.Get("state") || answer.Get("iss") != a.site.URL {
		a.site.t.Fatalf("the browser ended at %s (status %d), without the client's redirect, state or iss:\n%s", page.URL, page.Status, page.Body)
	}
	return answer
}

func (a *loginAttempt) codeForm(code string) url.Values {
	return url.Values{
		"grant_type": {"authorization_code"}, "code": {code}, "code_verifier": {a.verifier},
		"client_id": a.query["client_id"], "redirect_uri": a.query["redirect_uri"], "resource": a.query["resource"],
	}
}

func (a *loginAttempt) refreshForm(tokens wire.Value) url.Values {
	return url.Values{"grant_type": {"refresh_token"}, "refresh_token": {tokens.Get("refresh_token").Str()}, "client_id": a.query["client_id"]}
}

func (a *loginAttempt) logIn(person string) (tokens wire.Value) {
	a.site.t.Helper()
	return a.site.wantTokens(a.codeForm(a.answer(person).Get("code")))
}

func (s *loginSite) wantTokens(form url.Values) wire.Value {
	s.t.Helper()
	status, tokens := s.postForm("/oauth/token", form)
	if status != http.StatusOK || tokens.Get("access_token").Str() == "" {
		s.t.Fatalf("the token endpoint gave %d: %s", status, tokens)
	}
	return tokens
}

func (s *loginSite) wantNoTokens(form url.Values, wantStatus int, wantError string) {
	s.t.Helper()
	if status, answer := s.postForm("/oauth/token", form); status != wantStatus || answer.Get("error").Str() != wantError || answer.Get("access_token") != nil {
		s.t.Errorf("the token endpoint gave %d: %s; want %d and %s", status, answer, wantStatus, wantError)
	}
}

func (s *loginSite) call(tokens wire.Value, tool string) *harness.Response {
	s.t.Helper()
	return harness.CallTool(tool, `{}`).Bearer(tokens.Get("access_token").Str()).Send(s.t, s.MCP)
}
