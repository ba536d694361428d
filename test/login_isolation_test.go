package test

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"mcp-gateway/test/harness"
)

func TestStrangersAtTheLoginEndpointsTakeNoCallersPlace(t *testing.T) {
	t.Parallel()
	s := newLoginSite(t, loginSetup{top: "limits: {in_flight: 4}"})
	tokens := s.attempt().logIn("alice")
	for range 40 {
		conn, err := net.Dial("tcp", s.Addresses[0])
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		fmt.Fprint(conn, "POST /oauth/token HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: 99\r\n\r\n")
	}
	harness.Eventually(t, "the places for logins to fill", func() bool {
		return harness.Post("").Send(t, s.URL+"/oauth/register").Status == http.StatusServiceUnavailable
	})
	s.call(tokens, "echo").WantAdmitted()
}

func TestALoginsTokenIsNeverOfferedForExchange(t *testing.T) {
	t.Parallel()
	s, endpoint := newLoginSite(t, loginSetup{}), harness.NewUpstream(t, harness.UpstreamOptions{})
	tokens := s.attempt().logIn("alice")
	s.Reload(strings.Replace(s.config, "identity_headers: {X-User: subject, X-Issuer: issuer}",
		fmt.Sprintf("oauth: {grant: token_exchange, token_url: %q, client_id: a, client_secret: b}", endpoint.Target), 1))
	if s.call(tokens, "echo").WantInBand("access_denied"); len(endpoint.Forwarded()) != 0 {
		t.Errorf("the token endpoint got %s", endpoint.Forwarded()[0].Body)
	}
}

func TestOnePersonsConsentIsNotAnothersInTheSameBrowser(t *testing.T) {
	t.Parallel()
	s := newLoginSite(t, loginSetup{})
	a, bob, ann := s.attempt(), s.browser("bob"), s.browser("ann")
	a.read(bob.Press(bob.Open(a.url()), "allow"))
	a.read(bob.Open(a.url()))
	ann.Client = bob.Client
	asked := ann.Open(a.url())
	if !strings.Contains(asked.Body, "Allow this application") {
		t.Fatalf("she was not asked, and ended at %s", asked.URL)
	}
	s.wantTokens(a.codeForm(a.read(ann.Press(asked, "allow")).Get("code")))
}

func TestABrowserRemembersAsManyConsentsAsItsCookieHolds(t *testing.T) {
	t.Parallel()
	s := newLoginSite(t, loginSetup{})
	b := s.browser("ann")
	for i := range 21 {
		a := s.attemptAs(s.register(fmt.Sprintf(`{"client_name":"c%d","redirect_uris":[%q]}`, i, s.attempt().query.Get("redirect_uri"))).Get("client_id").Str())
		a.read(b.Press(b.Open(a.url()), "allow"))
		a.read(b.Open(a.url()))
	}
	site, _ := url.Parse(s.URL + "/oauth/")
	for _, cookie := range b.Client.Jar.Cookies(site) {
		if size := len(cookie.Name + cookie.Value); size > 4000 {
			t.Errorf("browsers would drop %s, which has %d bytes", cookie.Name, size)
		}
	}
}
