package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

func TestCheckSaysWhichKindOfGatewayItIsAndRefusesWeakSettings(t *testing.T) {
	t.Parallel()
	const twoSources = cacheUsers + "  issuers: [{issuer: 'https://login.test', audiences: [a]}, {issuer: 'https://other.test', audiences: [a]}]"
	for settings, want := range map[string]string{
		"":                        "a personal gateway",
		"listen: unix:s.sock":     "a personal gateway",
		"auth: {anonymous: true}": "a shared gateway",
		cacheUsers:                "roots: withheld",
		"endpoints: {/mcp: {upstream: a, auth: {anonymous: true}}}":                                            "a shared gateway",
		"auth: {tokens: [{subject: ci, token: x}]}":                                                            "auth.tokens[0].token: is short enough to guess",
		"endpoints: {/mcp: {upstream: a, auth: {tokens: [{subject: ci, token: x}]}}}":                          "is short enough to guess",
		"  b: {targets: ['http://b/mcp'], forward_headers: [authorization]}":                                   "is never passed on",
		"  b: {targets: ['http://b/mcp'], forward_headers: ['X-*']}":                                           "is not a header name",
		"  b: {targets: ['http://b/mcp'], identity_headers: {X-User: subject}}\n" + twoSources:                 "names only the subject",
		"  b: {targets: ['http://b/mcp'], identity_headers: {X-User: subject, X-From: issuer}}\n" + twoSources: "ok\n",
	} {
		_, stdout, stderr := harness.Run(t, harness.Options{Args: []string{"check", "--config", harness.ConfigFile}, Config: "upstreams:\n  a: {command: go}\n" + settings})
		if !strings.Contains(stdout+stderr, want) {
			t.Errorf("%s: want %q, got %s%s", settings, want, stdout, stderr)
		}
	}
}

func TestNoDefaultEndpointLeadsRoundAMergesChoiceOfTools(t *testing.T) {
	t.Parallel()
	db := harness.NewUpstream(t, harness.UpstreamOptions{Tools: mergeTools("echo", "drop_all")})
	other := harness.NewUpstream(t, harness.UpstreamOptions{})
	for name, c := range map[string]struct{ upstreams, works, tool string }{
		"a member":       {"upstreams: {db: DB, all: {merge: [{upstream: db, tools: [echo]}]}}", "/mcp", "db__echo"},
		"a nested merge": {"upstreams: {db: DB, inner: {merge: [db]}, all: {merge: [{upstream: inner, tools: [db__echo]}]}}", "/all/mcp", "inner__db__echo"},
		"imported":       {"import: [mcp.json]\nupstreams: {all: {merge: [{upstream: db, tools: [echo]}]}}", "/mcp", "other__echo"},
		"switched off":   {"upstreams: {db: DB, other: OTHER, all: {merge: [{upstream: db, tools: [echo]}, other], enabled: false}}", "/other/mcp", "echo"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := harness.Start(t, harness.Options{
				Config: harness.Config(cacheUsers + strings.NewReplacer("DB", `"`+db.Target+`"`, "OTHER", `"`+other.Target+`"`).Replace(c.upstreams)),
				Files:  map[string]string{"mcp.json": fmt.Sprintf(`{"mcpServers": {"db": {"url": %q}, "other": {"url": %q}}}`, db.Target, other.Target)},
			})
			harness.CallTool(c.tool, "{}").Bearer(cacheAnn).Send(t, g.URL+c.works).Result()
			harness.CallTool("drop_all", "{}").Bearer(cacheBob).Send(t, g.URL+"/db/mcp").WantRefusal(http.StatusNotFound, "unknown_endpoint")
			for _, path := range []string{"/mcp", "/all/mcp", "/inner/mcp", "/imported/mcp"} {
				for _, tool := range []string{"drop_all", "db__drop_all", "inner__db__drop_all"} {
					harness.CallTool(tool, "{}").Bearer(cacheBob).Send(t, g.URL+path).Body()
				}
			}
			for _, call := range db.Calls(wire.MethodCallTool) {
				if call.Name != "echo" {
					t.Errorf("the server ran %s", call.Name)
				}
			}
		})
	}
}

func TestOneSubjectLeavesRoomForAnother(t *testing.T) {
	t.Parallel()
	up := newHeldUpstream(t, "")
	g := harness.Serve(t, doorConfig(up.Upstream, cacheUsers+"limits: {in_flight: 4}"))
	for range 3 {
		harness.CallTool("hold", "{}").Bearer(cacheAnn).Send(t, g.MCP).WantAdmitted()
	}
	wantSettingNamed(t, doorEcho().Bearer(cacheAnn).Send(t, g.MCP).WantInBand("overloaded"), "limits.per_subject")

	// Requests that are read past the limit take no place of anyone else's, however slowly they come.
	for range 3 {
		conn := dialGateway(t, g)
		fmt.Fprintf(conn, "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nMcp-Session-Id: x\r\n"+
			"Content-Type: application/json\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n", cacheAnn)
		if _, err := conn.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
	}
	doorEcho().Bearer(cacheBob).Send(t, g.MCP).Result()
}

func TestOneSubjectLeavesAProcessForAnother(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, cacheUsers+fmt.Sprintf("upstreams: {local: {command: %q, era: legacy, max_processes: 4}}\nstreams: {keep_alive: 20ms}", childBinary(t)))
	for range 3 {
		harness.Initialize("{}").Bearer(cacheAnn).Open(t, g.MCP).CallTool("mark", `{"text":"busy","ms":60000}`).Send(t, g.MCP).WantAdmitted()
	}
	wantSettingNamed(t, harness.Initialize("{}").Bearer(cacheAnn).Send(t, g.MCP).WantInBand("overloaded"), "limits.per_subject")
	harness.Initialize("{}").Bearer(cacheBob).Open(t, g.MCP).CallTool("echo", `{"text":"hi"}`).Send(t, g.MCP).Result()
}
