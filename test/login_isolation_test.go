package test

import (
	"fmt"
	"net"
	"net/http"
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
