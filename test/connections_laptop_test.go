package test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"mcp-gateway/test/authtest"
	"mcp-gateway/test/harness"
)

// logInByCommand runs login, and opens the URL that it prints.
func logInByCommand(t *testing.T, dir string, args ...string) {
	t.Helper()
	p := harness.Launch(t, harness.Command(t, harness.Options{Dir: dir, Args: append([]string{"login"}, args...), Env: []string{"BROWSER=no-such-browser"}}))
	var address string
	harness.Eventually(t, "the URL", func() bool {
		address = regexp.MustCompile(`(?m)^http\S+\n`).FindString(p.Stderr())
		return address != "" || p.Exited()
	})
	if address != "" {
		authtest.NewBrowser(t, "").Open(strings.TrimSpace(address))
	}
	if code := p.Wait(); code != 0 || !strings.Contains(p.Stdout(), "Logged in") {
		t.Fatalf("login gave %d: %s", code, p.Stderr())
	}
}

func TestAnImportedServerThatAnswers401TakesALogin(t *testing.T) {
	t.Parallel()
	server, open := newAccountServer(t, "legacy"), harness.NewUpstream(t, harness.UpstreamOptions{})
	options := harness.Options{
		Dir: harness.TempDir(t), Args: []string{"serve", "--import", "mcp.json", "--listen", "127.0.0.1:0"},
		Files: map[string]string{"mcp.json": fmt.Sprintf(`{"mcpServers":{"tracker":{"type":"http","url":%q},"open":{"type":"http","url":%q}}}`, server.Target, open.Target)},
	}
	g := harness.Start(t, options)
	token, err := os.ReadFile(filepath.Join(g.Dir, "home", ".config", "mcp-gateway", "token"))
	if err != nil {
		t.Fatal(err)
	}
	begin := func() *harness.Session {
		return harness.Initialize(takesURLs).Bearer(strings.TrimSpace(string(token))).Open(t, g.MCP)
	}
	// This is the first request, so the gateway does not yet know that the server takes a login.
	alone := g.URL + "/tracker/mcp"
	direct := harness.Initialize(`{}`).Bearer(strings.TrimSpace(string(token))).Open(t, alone)
	wantListed(t, direct.Request("tools/list", "").Send(t, alone).Result(), "connect_tracker")
	session := begin()
	changes := session.Bodiless(http.MethodGet).Send(t, g.MCP)
	wantListed(t, session.Request("tools/list", "").Send(t, g.MCP).Result(), "open__echo", "tracker__connect_tracker")
	if result := session.CallTool("tracker__connect_tracker", `{}`).Send(t, g.MCP).Answer().Result; !needsLogin(result) ||
		!strings.Contains(harness.Text(result), "mcp-gateway login tracker --import") {
		t.Errorf("the call gave %s", result)
	}

	logInByCommand(t, g.Dir, "tracker", "--import", "mcp.json")
	awaitToolsChanged(changes)
	wantListed(t, session.Request("tools/list", "").Send(t, g.MCP).Result(), "open__echo", "tracker__erase", "tracker__whoami")
	if text := direct.CallTool("whoami", `{}`).Send(t, alone).Text(); text != "someone" {
		t.Errorf("on its own endpoint: %s", text)
	}

	changes.Close()
	g.Stop()
	server.forget("access")
	g = harness.Start(t, options)
	session = begin()
	if text := session.CallTool("tracker__whoami", `{}`).Send(t, g.MCP).Text(); text != "someone" {
		t.Errorf("after a restart: %s", text)
	}

	changes = session.Bodiless(http.MethodGet).Send(t, g.MCP)
	for _, want := range []string{"Logged out of tracker", "Not logged in to tracker"} {
		if code, out, stderr := harness.Run(t, harness.Options{Dir: g.Dir, Args: []string{"logout", "tracker", "--import", "mcp.json"}}); code != 0 || !strings.Contains(out, want) {
			t.Errorf("logout gave %d: %s%s", code, out, stderr)
		}
	}
	awaitToolsChanged(changes)
	if result := session.CallTool("tracker__whoami", `{}`).Send(t, g.MCP).Answer().Result; !needsLogin(result) {
		t.Errorf("after logout: %s", result)
	}
}

func TestALoginMadeBeforehandServesASocket(t *testing.T) {
	t.Parallel()
	server, dir := newAccountServer(t, "modern"), harness.TempDir(t)
	file := filepath.Join(dir, "home", ".config", "mcp-gateway", "gateway.yaml")
	harness.WriteFile(t, file, fmt.Sprintf(`
listen: unix:%s/gateway.sock
upstreams:
  tracker: {targets: [%q], oauth: {grant: authorization_code, client_id: by-hand}}
  plain: {targets: [%[2]q]}
endpoints: {/mcp: {upstream: tracker}}
`, dir, server.Target))
	if _, out, _ := harness.Run(t, harness.Options{Dir: dir, Args: []string{"check", "--probe", "--config", file}}); !strings.Contains(out, "tracker: reachable, needs each person's login") {
		t.Errorf("check --probe says %s", out)
	}
	// In the user's own file any remote server may take a login, with or without listen. Elsewhere it has to say so.
	elsewhere := filepath.Join(dir, "service.yaml")
	harness.WriteFile(t, elsewhere, fmt.Sprintf("upstreams: {plain: {targets: [%q]}}", server.Target))
	for name, want := range map[string]string{"plain": "authorization_code", "typo": "there is no upstream"} {
		if code, _, stderr := harness.Run(t, harness.Options{Dir: dir, Args: []string{"login", name, "--config", elsewhere}}); code != 1 || !strings.Contains(stderr, want) {
			t.Errorf("login %s gave %d: %s", name, code, stderr)
		}
	}
	logInByCommand(t, dir, "tracker")
	g := harness.Start(t, harness.Options{Dir: dir, Args: []string{"serve", "--config", file}})
	if text := harness.CallTool("whoami", `{}`).Via(harness.SocketClient(g.Addresses[0])).Send(t, "http://localhost/mcp").Text(); text != "someone" {
		t.Errorf("the call gave %s", text)
	}
	if state := server.with(nil); state.Registrations != 0 || state.Clients[0] != "by-hand" {
		t.Errorf("the configured client was not used: %+v", state)
	}

	// Behind a proxy or a tunnel, an anonymous caller is not this machine's user.
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for _, setting := range []string{"public_url: https://mcp.example.com", "origin: {hosts: [tunnel.example]}", "trusted_proxies: [127.0.0.1]"} {
		shared := harness.Start(t, harness.Options{Dir: dir, Config: harness.Config(setting + "\n" + string(text[strings.Index(string(text), "upstreams:"):]))})
		if result := harness.CallTool("whoami", `{}`).Send(t, shared.MCP).Answer().Result; !needsLogin(result) {
			t.Errorf("with %s, an anonymous caller got %s", setting, result)
		}
	}
}

func TestOAuthSettingsMustFitTheGrant(t *testing.T) {
	t.Parallel()
	for upstream, want := range map[string]string{
		`targets: [https://a.example], oauth: {grant: authorization_code, token_url: "https://a.example"}`:     "oauth.token_url: does not go with authorization_code",
		`targets: [https://a.example], oauth: {grant: authorization_code, client_secret: s}`:                   "oauth.client_secret: needs client_id",
		`targets: ["unix:/a.sock"], oauth: {grant: authorization_code}`:                                        "needs an http or https target",
		`targets: [https://a.example], oauth: {issuer: "https://a.example"}`:                                   "oauth.issuer: does not go with client_credentials",
		`targets: [https://a.example], oauth: {client_id: a, client_secret: s}`:                                "oauth.token_url: is missing",
		`targets: [https://a.example], oauth: {token_url: "http://a.example", client_id: a, client_secret: s}`: "oauth.token_url: must be https",
	} {
		code, _, stderr := harness.Run(t, harness.Options{Args: []string{"check", "--config", harness.ConfigFile}, Config: "upstreams: {a: {" + upstream + "}}"})
		if code != 1 || !strings.Contains(stderr, want) {
			t.Errorf("%s gave %d: %s", upstream, code, stderr)
		}
	}
}
