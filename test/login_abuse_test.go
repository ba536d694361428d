package test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"mcp-gateway/test/authtest"
	"mcp-gateway/test/harness"
)

// wantStoppedAtGateway fails the test if the browser got past the gateway's error page.
func (s *loginSite) wantStoppedAtGateway(page *authtest.Page) {
	s.t.Helper()
	if !strings.HasPrefix(page.URL.String(), s.URL) || page.Status/100 != 4 || strings.Contains(page.Body, "code=") {
		s.t.Errorf("the browser ended at %s with status %d:\n%s", page.URL, page.Status, page.Body)
	}
	for _, cookie := range page.Header.Values("Set-Cookie") {
		if !strings.Contains(cookie, "Max-Age=0") {
			s.t.Errorf("it was given %s", cookie)
		}
	}
}

// untilCallback consents and signs in, and returns the address to which the provider sends the browser.
func (a *loginAttempt) untilCallback(b *authtest.Browser) *url.URL {
	b.StopAt = "/oauth/callback"
	defer func() { b.StopAt = loginReturn }()
	return b.Press(b.Open(a.url()), "allow").URL
}

func withLoginParam(params url.Values, name, value string) url.Values {
	params.Set(name, value)
	return params
}

func TestAbuseOfACodeOrATokenGainsNothing(t *testing.T) {
	t.Parallel()
	site := newLoginSite(t, loginSetup{login: "refresh_grace: 0s"})
	refused := func(name, value string, status int, code string) func(*loginSite, *loginAttempt) {
		return func(s *loginSite, a *loginAttempt) {
			s.wantNoTokens(withLoginParam(a.codeForm(a.answer("alice").Get("code")), name, value), status, code)
		}
	}
	for name, abuse := range map[string]func(s *loginSite, a *loginAttempt){
		"a wrong verifier":            refused("code_verifier", oauth2.GenerateVerifier(), 400, "invalid_grant"),
		"no verifier":                 refused("code_verifier", "", 400, "invalid_grant"),
		"a made-up code":              refused("code", "made-up", 400, "invalid_grant"),
		"a code for another redirect": refused("redirect_uri", "http://127.0.0.1:7778"+loginReturn, 400, "invalid_grant"),
		"a code for another endpoint": refused("resource", site.URL+"/other", 400, "invalid_target"),
		"another client's code":       refused("client_id", site.attempt().query.Get("client_id"), 400, "invalid_grant"),
		"an unknown client":           refused("client_id", "unknown", 401, "invalid_client"),
		"another grant":               refused("grant_type", "client_credentials", 400, "unsupported_grant_type"),
		"a reused code": func(s *loginSite, a *loginAttempt) {
			form := a.codeForm(a.answer("alice").Get("code"))
			tokens := s.wantTokens(form)
			s.wantNoTokens(form, 400, "invalid_grant")
			s.wantNoTokens(a.refreshForm(tokens), 400, "invalid_grant")
			s.call(tokens, "echo").WantRefusal(401, "invalid_token")
		},
		"a refresh token replayed after the grace": func(s *loginSite, a *loginAttempt) {
			stolen := a.logIn("alice")
			current := s.wantTokens(a.refreshForm(stolen))
			s.wantNoTokens(a.refreshForm(stolen), 400, "invalid_grant")
			s.wantNoTokens(a.refreshForm(current), 400, "invalid_grant")
			s.call(current, "echo").WantRefusal(401, "invalid_token")
		},
		"another client's refresh token": func(s *loginSite, a *loginAttempt) {
			s.wantNoTokens(s.attempt().refreshForm(a.logIn("alice")), 400, "invalid_grant")
		},
		"a token for another endpoint": func(s *loginSite, a *loginAttempt) {
			tokens := a.with("resource", s.URL+"/other").logIn("alice")
			harness.CallTool("echo", `{}`).Bearer(tokens.Get("access_token").Str()).Send(s.t, s.URL+"/other").WantAdmitted()
			s.call(tokens, "echo").WantRefusal(401, "invalid_token")
			s.wantNoTokens(withLoginParam(a.refreshForm(tokens), "resource", s.MCP), 400, "invalid_target")
		},
		"one kind of secret as another": func(s *loginSite, a *loginAttempt) {
			code := a.answer("alice").Get("code")
			tokens := s.wantTokens(a.codeForm(code))
			access, refresh := tokens.Get("access_token").Str(), tokens.Get("refresh_token").Str()
			for _, token := range []string{refresh, access[:8] + refresh[8:], access[:8] + code, access[:len(access)-4], s.provider.JWT(authtest.Claims{"aud": s.MCP})} {
				harness.CallTool("echo", `{}`).Bearer(token).Send(s.t, s.MCP).WantRefusal(401, "invalid_token")
			}
			s.wantNoTokens(withLoginParam(a.refreshForm(tokens), "refresh_token", refresh[:8]+access[8:]), 400, "invalid_grant")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := *site
			s.t = t
			abuse(&s, s.attempt())
		})
	}
}

func TestAbuseOfABrowserGainsNoCode(t *testing.T) {
	t.Parallel()
	site := newLoginSite(t, loginSetup{top: "origin: {allow: ['https://app.example.com']}"})
	type abuse func(s *loginSite, a *loginAttempt, victim *authtest.Browser)
	redirectedTo := func(uri string) abuse {
		return func(s *loginSite, a *loginAttempt, victim *authtest.Browser) {
			s.wantStoppedAtGateway(victim.Open(a.with("redirect_uri", uri).url()))
		}
	}
	toldClient := func(name, value, code string) abuse {
		return func(s *loginSite, a *loginAttempt, victim *authtest.Browser) {
			if answer := a.read(victim.Open(a.with(name, value).url())); answer.Get("error") != code || answer.Has("code") {
				s.t.Errorf("got %v", answer)
			}
		}
	}
	for name, abuse := range map[string]abuse{
		"another redirect path":   redirectedTo(loginRedirect + "/more"),
		"another redirect host":   redirectedTo("https://example.com" + loginReturn),
		"a redirect with a user":  redirectedTo("http://127.0.0.1:7777@example.com" + loginReturn),
		"a redirect with a query": redirectedTo(loginRedirect + "?to=example.com"),
		"no PKCE":                 toldClient("code_challenge", "", "invalid_request"),
		"plain PKCE":              toldClient("code_challenge_method", "plain", "invalid_request"),
		"the implicit grant":      toldClient("response_type", "token", "unsupported_response_type"),
		"a foreign resource":      toldClient("resource", "https://example.com/mcp", "invalid_target"),
		"no resource, of two":     toldClient("resource", "", "invalid_target"),
		"an error as an open redirect": func(s *loginSite, _ *loginAttempt, victim *authtest.Browser) {
			id := s.register(`{"redirect_uris":["https://example.com` + loginReturn + `"]}`).Get("client_id").Str()
			s.wantStoppedAtGateway(victim.Open(s.attemptAs(id).with("redirect_uri", "").with("response_type", "x").url()))
		},
		"a refused consent": func(s *loginSite, a *loginAttempt, victim *authtest.Browser) {
			if answer := a.read(victim.Press(victim.Open(a.url()), "deny")); answer.Get("error") != "access_denied" || victim.Open(a.url()).Status != 200 {
				s.t.Errorf("got %v, or no consent page the next time", answer)
			}
		},
		"a consent without its token": func(s *loginSite, a *loginAttempt, victim *authtest.Browser) {
			action, form := victim.Open(a.url()).Form("allow")
			s.wantStoppedAtGateway(victim.Post(action, s.URL, withLoginParam(form, "csrf", "")))
		},
		"another browser's consent form": func(s *loginSite, a *loginAttempt, victim *authtest.Browser) {
			page := s.browser("mallory").Open(a.url())
			s.wantStoppedAtGateway(victim.Press(page, "allow"))
			victim.Open(a.url()) // now it has a cookie of its own
			s.wantStoppedAtGateway(victim.Press(page, "allow"))
		},
		"a consent posted by another site": func(s *loginSite, a *loginAttempt, victim *authtest.Browser) {
			action, form := victim.Open(a.url()).Form("allow")
			for _, origin := range []string{"https://example.com", "https://app.example.com", "http://127.0.0.1:7777", "null"} {
				s.wantStoppedAtGateway(victim.Post(action, origin, form))
			}
		},
		"a consent given to another client": func(s *loginSite, a *loginAttempt, victim *authtest.Browser) {
			victim.Press(victim.Open(a.url()), "allow")
			if !a.read(victim.Open(a.url())).Has("code") {
				s.t.Error("the consent was not remembered")
			}
			for _, next := range []*loginAttempt{s.attempt(), a.with("resource", s.URL+"/other")} {
				if _, form := victim.Open(next.url()).Form("allow"); form == nil {
					s.t.Errorf("no consent was asked for %s", next.url())
				}
			}
		},
		"a link to the provider that skips the consent": func(s *loginSite, a *loginAttempt, victim *authtest.Browser) {
			mallory := s.browser("mallory")
			mallory.StopAt = s.provider.URL + authtest.PathAuthorize
			victim.Open(a.url())
			s.wantStoppedAtGateway(victim.Open(mallory.Press(mallory.Open(a.url()), "allow").URL.String()))
		},
		"another browser's state": func(s *loginSite, a *loginAttempt, victim *authtest.Browser) {
			a.untilCallback(victim)
			s.wantStoppedAtGateway(victim.Open(a.untilCallback(s.browser("mallory")).String()))
		},
		"a state used twice": func(s *loginSite, a *loginAttempt, victim *authtest.Browser) {
			callback := a.untilCallback(victim).String()
			a.read(victim.Open(callback))
			s.wantStoppedAtGateway(victim.Open(callback))
		},
		"another sign-in's code, or another issuer's answer": func(s *loginSite, _ *loginAttempt, victim *authtest.Browser) {
			for name, value := range map[string]string{"code": s.attempt().untilCallback(s.browser("bob")).Query().Get("code"), "iss": "https://example.com"} {
				a := s.attempt()
				callback := a.untilCallback(victim)
				callback.RawQuery = withLoginParam(callback.Query(), name, value).Encode()
				if answer := a.read(victim.Open(callback.String())); answer.Get("error") != "access_denied" || answer.Has("code") {
					s.t.Errorf("with another %s, got %v", name, answer)
				}
			}
		},
		"an ID token with another nonce": func(s *loginSite, a *loginAttempt, victim *authtest.Browser) {
			victim.StopAt = s.provider.URL + authtest.PathAuthorize
			provider := victim.Press(victim.Open(a.url()), "allow").URL
			victim.StopAt, provider.RawQuery = loginReturn, withLoginParam(provider.Query(), "nonce", "another").Encode()
			if answer := a.read(victim.Open(provider.String())); answer.Has("code") {
				s.t.Errorf("got %v", answer)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := *site
			s.t = t
			abuse(&s, s.attempt(), s.browser("alice"))
		})
	}
}

func TestTheConsentPageNamesTheClientAsTextAndCannotBeFramed(t *testing.T) {
	t.Parallel()
	s := newLoginSite(t, loginSetup{top: "public_url: https://mcp.example.com\nendpoints: {/mcp: a}"})
	id := s.register(`{"client_name":"<script>\u202eevil</script>","redirect_uris":["https://app.example.com/cb?a=\"><b>"]}`).Get("client_id").Str()
	page := s.browser("alice").Open(s.attemptAs(id).with("redirect_uri", "").with("resource", "").url())
	policy, cookie := page.Header.Get("Content-Security-Policy"), page.Header.Get("Set-Cookie")
	if !strings.Contains(page.Body, "&lt;script&gt;evil") || !strings.Contains(page.Body, "<b>app.example.com</b>") || strings.Contains(page.Body, `"><b>`) {
		t.Errorf("the page is %s", page.Body)
	}
	if !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "form-action") || page.Header.Get("Cache-Control") != "no-store" {
		t.Errorf("its headers are %v", page.Header)
	}
	if !strings.HasPrefix(cookie, "__Host-") || !strings.HasSuffix(cookie, "; HttpOnly; Secure; SameSite=Lax") {
		t.Errorf("its cookie is %s", cookie)
	}

	_, form := page.Form("allow")
	post := harness.Post(form.Encode()).With("Content-Type", "application/x-www-form-urlencoded").With("Cookie", strings.Split(cookie, ";")[0])
	post.With("Origin", "https://mcp.example.com").Send(t, s.URL+"/oauth/consent").WantStatus(http.StatusSeeOther)
}
