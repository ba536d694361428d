package test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

// testdata/store-1 was made by a gateway with this config, at which alice logged in and
// refreshed once. Its times are so long that a replay needs no provider. Never make it again.
const formatOneConfig = `
public_url: %s
store: state.db
auth:
  login:
    {issuer: %q, client_id: gateway, claims: [email], lifetime: 876000h, access_token_lifetime: 876000h, refresh_grace: 876000h}
upstreams: {a: {targets: [%q], identity_headers: {X-Email: claims.email}}}
endpoints: {/mcp: a}`

func TestAStoreAndTokensOfFormatOneStillOpen(t *testing.T) {
	t.Parallel()
	files := map[string]string{}
	for _, name := range []string{"state.db", "state.db.key", "login.json"} {
		content, err := os.ReadFile(filepath.Join("testdata", "store-1", name))
		if err != nil {
			t.Fatal(err)
		}
		files[name] = string(content)
	}
	made, s := wire.Value(files["login.json"]), &loginSite{t: t, up: harness.NewUpstream(t, harness.UpstreamOptions{})}
	s.Gateway = harness.Start(t, harness.Options{Files: files, Config: harness.Config(
		fmt.Sprintf(formatOneConfig, made.Get("public_url").Str(), made.Get("issuer").Str(), s.up.Target))})

	current := s.wantTokens(url.Values{
		"grant_type": {"refresh_token"}, "refresh_token": {made.Get("refresh_token").Str()}, "client_id": {made.Get("client_id").Str()},
	})
	s.call(current, "echo").Result()
	if got := s.up.Calls(wire.MethodCallTool)[0].HTTP.Header.Get("X-Email"); got != "alice@example.com" {
		t.Errorf("the claim is %q", got)
	}
	if _, stdout, stderr := harness.Run(t, harness.Options{Dir: s.Dir, Args: []string{"revoke", "-c", harness.ConfigFile, "alice"}}); !strings.Contains(stdout, "logins ended: 1") {
		t.Errorf("revoke said %s%s", stdout, stderr)
	}
}
