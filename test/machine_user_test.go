package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"mcp-gateway/test/harness"
)

func TestAStaticTokenNamedLocalIsNotTheMachinesUser(t *testing.T) {
	t.Parallel()
	const namesake = "the-token-that-is-named-local"
	server := newAccountServer(t, "legacy")
	own := fmt.Sprintf("listen: 127.0.0.1:0\nupstreams: {tracker: {targets: [%q], oauth: {grant: authorization_code}}}\n", server.Target)
	shared := fmt.Sprintf("{upstream: tracker, auth: {tokens: [{subject: local, token: %s}]}}", namesake)
	g := harness.Start(t, harness.Options{Config: own + "endpoints: {/mcp: tracker, /shared: " + shared + "}"})
	operator := generatedToken(t, g.Dir)
	logIn := func(account string, args ...string) {
		server.with(func(s *accountState) { s.Account = account })
		logInByCommand(t, g.Dir, append([]string{"tracker", "--config", harness.ConfigFile}, args...)...)
	}
	whoami := func(token, path string) string {
		return harness.Text(harness.CallTool("whoami", `{}`).Bearer(token).Send(t, g.URL+path).Answer().Result)
	}

	logIn("operator")
	if mine, theirs := whoami(operator, "/mcp"), whoami(namesake, "/shared"); mine != "operator" || !strings.Contains(theirs, `--subject "local"`) {
		t.Fatalf("the operator is %q, and the token's holder %q", mine, theirs)
	}
	logIn("namesake", "--subject", "local")
	if mine, theirs := whoami(operator, "/mcp"), whoami(namesake, "/shared"); mine != "operator" || theirs != "namesake" {
		t.Errorf("after both have logged in, the operator is %q, and the token's holder %q", mine, theirs)
	}
	if _, stdout, _ := harness.Run(t, harness.Options{Dir: g.Dir, Args: []string{"revoke", "--config", harness.ConfigFile, "local"}}); !strings.Contains(stdout, "grants ended: 1") {
		t.Errorf("revoke said %q", stdout)
	}
	harness.Eventually(t, "the token's login to end", func() bool { return whoami(namesake, "/shared") != "namesake" })
	if mine := whoami(operator, "/mcp"); mine != "operator" {
		t.Errorf("after the token's login was revoked, the operator is %q", mine)
	}

	session := harness.Initialize(`{}`).Bearer(operator).Open(t, g.MCP)
	g.Reload(own + "endpoints: {/mcp: " + shared + "}")
	session.CallTool("whoami", `{}`).Bearer(namesake).Send(t, g.MCP).WantStatus(http.StatusNotFound)
}
