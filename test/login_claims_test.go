package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/authtest"
	"mcp-gateway/test/harness"
)

const allowByEmail = `allow: [{claims: {email: "*@example.com"}}]`

// refusalOf returns the reason for which the gateway refused a call, in whichever form, or "".
func refusalOf(response *harness.Response) string {
	return harness.Failure(response.Answer()).Get("data", "reason").Str()
}

func (s *loginSite) wantOutcome(tokens wire.Value, tool, reason string) {
	s.t.Helper()
	if got := refusalOf(s.call(tokens, tool)); got != reason {
		s.t.Errorf("calling %s gave the refusal %q, want %q", tool, got, reason)
	}
}

func TestOnlyAVerifiedAddressGetsIn(t *testing.T) {
	t.Parallel()
	const ours, theirs = "a@example.com", "a@example.org"
	with := func(address, verified any) authtest.Claims {
		return authtest.Claims{"email": address, "email_verified": verified}
	}
	strict, trusting := newLoginSite(t, loginSetup{login: allowByEmail}), newLoginSite(t, loginSetup{login: allowByEmail + "\ntrust_email: true"})
	for person, c := range map[string]struct {
		idToken, userInfo authtest.Claims
		strict, trusting  bool
	}{
		"verified":                    {with(ours, true), nil, true, true},
		"verified as a string":        {with(ours, "true"), nil, true, true},
		"verified in userinfo":        {with(ours, nil), with(ours, true), true, true},
		"only in userinfo":            {nil, with(ours, "true"), true, true},
		"unstated":                    {with(ours, nil), with(ours, nil), false, true},
		"another address verified":    {with(ours, nil), with(theirs, true), false, true},
		"the ID token's flag alone":   {with(nil, true), with(ours, nil), false, true},
		"userinfo's flag alone":       {with(ours, nil), with(nil, true), false, true},
		"unverified":                  {with(ours, false), nil, false, false},
		"unverified as a string":      {with(ours, "false"), nil, false, false},
		"unverified as a number":      {with(ours, 0), nil, false, false},
		"unverified in userinfo":      {with(ours, nil), with(ours, false), false, false},
		"the sources do not agree":    {with(ours, true), with(ours, false), false, false},
		"verified, of another domain": {with(theirs, true), with(ours, true), false, false},
	} {
		for s, want := range map[*loginSite]bool{strict: c.strict, trusting: c.trusting} {
			s.provider.SetPerson(person, c.idToken)
			s.provider.SetUserInfo(person, c.userInfo)
			if answer := s.attempt().answer(person); answer.Has("code") != want {
				t.Errorf("%s, with trust_email %t: got %v", person, s == trusting, answer)
			}
		}
	}
	for person, want := range map[string]string{"unstated": "auth.login.trust_email", "unverified": "is not verified"} {
		told := strict.attempt().answer(person).Get("error_description")
		if strict.WaitLog("login refused", "error", told, "cause", fmt.Sprintf("the subject is %q", person)); !strings.Contains(told, want) {
			t.Errorf("%s is told %q", person, told)
		}
	}

	unstated, verified := trusting.attempt().logIn("unstated"), trusting.attempt().logIn("verified")
	trusting.wantOutcome(unstated, "echo", "")
	trusting.Reload(strings.Replace(trusting.config, "trust_email: true", "", 1))
	trusting.wantOutcome(unstated, "echo", "invalid_token")
	trusting.wantOutcome(verified, "echo", "")
}

func TestAnUnverifiedAddressNeitherPassesARuleNorEscapesOne(t *testing.T) {
	t.Parallel()
	issuer := authtest.Start(t)
	s := newLoginSite(t, loginSetup{
		auth: fmt.Sprintf("issuers: [{issuer: %q, audiences: [api], introspection: {client_id: %s, client_secret: %q}}]", issuer.URL, authtest.ClientID, authtest.ClientSecret),
		top: `endpoints:
  /mcp:
    upstream: a
    access:
      - {match: {claims: {email: "*@agency.example"}}, action: deny}
      - {match: {name: payroll, claims: {email: "*@example.com"}}, action: allow}
      - {match: {name: echo}, action: allow}`,
	})
	for _, c := range []struct {
		email         string
		verified      any
		echo, payroll string
	}{
		{"a@example.com", true, "", ""},
		{"a@example.com", "true", "", ""},
		{"a@example.com", false, "", "access_denied"},
		{"a@example.com", "false", "", "access_denied"},
		{"a@agency.example", true, "access_denied", "access_denied"},
		{"a@agency.example", false, "access_denied", "access_denied"},
	} {
		claims := authtest.Claims{"aud": "api", "email": c.email, "email_verified": c.verified}
		s.provider.SetPerson("ana", authtest.Claims{"email": c.email, "email_verified": c.verified})
		for kind, token := range map[string]string{
			"JWT": issuer.JWT(claims), "opaque": issuer.Opaque(claims), "login": s.attempt().logIn("ana").Get("access_token").Str(),
		} {
			for tool, want := range map[string]string{"echo": c.echo, "payroll": c.payroll} {
				if got := refusalOf(harness.CallTool(tool, `{}`).Bearer(token).Send(t, s.MCP)); got != want {
					t.Errorf("%+v: %s with a %s token gave %q", c, tool, kind, got)
				}
			}
		}
	}
	s.WaitLog("email claim dropped", "subject", "ana")
}

func inGroups(groups ...string) authtest.Claims { return authtest.Claims{"groups": groups} }

func TestAGroupDoesNotOutlastARefreshThatBringsNoIDToken(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]loginSetup{
		"allow":            {login: "allow: [{claims: {groups: dba}}]"},
		"no refresh token": {login: "allow: [{claims: {groups: dba}}]\nscopes: [openid]"},
		"a grant":          {login: "grants: [{scopes: [admin], to: {claims: {groups: dba}}}]"},
		"a rule":           {top: "endpoints: {/mcp: {upstream: a, access: [{match: {claims: {groups: dba}}, action: allow}]}}"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newLoginSite(t, setup)
			s.provider.NoIDTokenAtRefresh = true
			s.provider.SetPerson("alice", inGroups("dba"))
			s.provider.SetPerson("bob", inGroups("dba"))
			s.provider.SetUserInfo("alice", nil) // only her ID token tells
			a := s.attempt().with("scope", "admin")
			alice, bob := a.logIn("alice"), a.logIn("bob")
			s.provider.SetPerson("alice", inGroups("sales"))

			s.wantNoTokens(a.refreshForm(alice), http.StatusBadRequest, "invalid_grant")
			s.wantOutcome(alice, "echo", "invalid_token")
			for range 2 {
				bob = s.wantTokens(a.refreshForm(bob))
				s.wantOutcome(bob, "echo", "")
			}
		})
	}
}

func TestALoginGoesOnWithoutAClaimThatNothingGoesBy(t *testing.T) {
	t.Parallel()
	s := newLoginSite(t, loginSetup{})
	s.provider.NoIDTokenAtRefresh = true
	s.provider.SetPerson("alice", inGroups("dba"))
	s.provider.SetUserInfo("alice", nil)
	a := s.attempt()
	tokens := s.wantTokens(a.refreshForm(a.logIn("alice")))
	s.wantOutcome(tokens, "echo", "")
	s.Reload(strings.Replace(s.config, "/mcp: a", "/mcp: {upstream: a, access: [{match: {claims: {groups: dba}}, action: allow}]}", 1))
	s.wantOutcome(tokens, "echo", "access_denied")

	// Once a rule denies by the claim, only a sign-in can show that she lacks it.
	s.Reload(strings.Replace(s.config, "/mcp: a", "/mcp: {upstream: a, access: [{match: {claims: {groups: dba}}, action: deny}, {action: allow}]}", 1))
	s.wantNoTokens(a.refreshForm(tokens), http.StatusBadRequest, "invalid_grant")
	s.wantOutcome(s.wantTokens(a.refreshForm(a.logIn("bob"))), "echo", "")
}

func TestAClaimThatVanishesLiftsNoRestriction(t *testing.T) {
	t.Parallel()
	for name, endpoint := range map[string]string{
		"a deny rule":  "access: [{match: {claims: {groups: temps}}, action: deny}, {action: allow}]",
		"a condition":  `access: [{action: allow, when: "!has(claims.groups) || !('temps' in claims.groups)"}]`,
		"a rate limit": "rate_limits: [{match: {claims: {groups: temps}}, limit: 1, window: 1h}]",
	} {
		for _, noIDToken := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", noIDToken), func(t *testing.T) {
				s := newLoginSite(t, loginSetup{top: "endpoints: {/mcp: {upstream: a, " + endpoint + "}}"})
				s.provider.NoIDTokenAtRefresh = noIDToken
				s.provider.SetPerson("temp", inGroups("temps"))
				s.provider.SetPerson("bob", inGroups("eng"))
				a := s.attempt()
				temp, bob := a.logIn("temp"), a.logIn("bob")
				s.provider.SetPerson("temp", nil)
				s.wantNoTokens(a.refreshForm(temp), http.StatusBadRequest, "invalid_grant")
				if cause := s.WaitLog("login refused", "step", "token").Get("cause").Str(); !strings.Contains(cause, "no claim groups") {
					t.Errorf("the log says %q", cause)
				}
				s.wantOutcome(s.wantTokens(a.refreshForm(bob)), "echo", "")
				// A sign-in settles that the claim is gone.
				s.wantOutcome(s.wantTokens(a.refreshForm(a.logIn("temp"))), "echo", "")
			})
		}
	}
}
