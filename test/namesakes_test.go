package test

import (
	"fmt"
	"net/http"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/authtest"
	"mcp-gateway/test/harness"
)

func TestWhatGoesByTheSubjectAloneNeverTakesAJWTForAStaticToken(t *testing.T) {
	t.Parallel()
	issuer, up := authtest.Start(t), harness.NewUpstream(t, harness.UpstreamOptions{})
	g := harness.Serve(t, cacheUsers+fmt.Sprintf(`  issuers: [{issuer: %q, audiences: [a]}]
upstreams:
  plain: %[2]q
  told: {targets: [%[2]q], identity_headers: {X-User: subject}}
  both: {targets: [%[2]q], identity_headers: {X-User: subject, X-From: issuer}}
endpoints:
  /condition: {upstream: plain, access: [{action: allow, when: "subject in ['ann', 'cy']"}]}
  /told: told
  /both: both`, issuer.URL, up.Target))
	jwt := func(subject string) string { return issuer.JWT(authtest.Claims{"sub": subject, "aud": "a"}) }
	for _, url := range []string{g.URL + "/condition", g.URL + "/told"} {
		doorEcho().Bearer(jwt("ann")).Send(t, url).WantRefusal(http.StatusForbidden, "access_denied")
	}
	doorWantUntouched(t, up)
	for _, url := range []string{g.URL + "/condition", g.URL + "/told"} {
		doorEcho().Bearer(cacheAnn).Send(t, url).Result()
		doorEcho().Bearer(jwt("cy")).Send(t, url).Result()
	}
	doorEcho().Bearer(jwt("ann")).Send(t, g.URL+"/both").Result()
	if got := doorLast(t, up, wire.MethodCallTool).HTTP.Header; got.Get("X-From") != issuer.URL {
		t.Errorf("the server got %v", got)
	}
}
