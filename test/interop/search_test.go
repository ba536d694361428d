//go:build interop

package interop

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

func TestRealClientsFindAndCallAHiddenTool(t *testing.T) {
	t.Parallel()
	for _, client := range []realClient{claudeCode(), typeScriptClient("v1"), pythonClients()[0]} {
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			project := harness.TempDir(t)
			r := routeTo(t, "merged", filesystemServer(t).entry(t, project), gatewaySettings{
				endpoint: "search: true, access: [{match: {name: peer__move_file}, action: deny}, {action: allow}]",
			})
			r.prefix = "" // the three tools are the gateway's own
			results := r.follow(t, client, project,
				step{Method: wire.MethodListTools, want: "peer ("},
				callStep("search_tools", `{"query":"overwrite a file with new content","limit":1}`, "peer__write_file"),
				callStep("call_tool", `{"name":"peer__write_file","arguments":{"path":"note.txt"}}`, "missing property 'content'"),
				callStep("call_read_only_tool", `{"name":"peer__write_file","arguments":{"path":"note.txt","content":"x"}}`, "not listed as read-only"),
				callStep("call_tool", `{"name":"peer__write_file","arguments":{"path":"note.txt","content":"found it"}}`, "Successfully wrote"),
				callStep("call_read_only_tool", `{"name":"peer__read_text_file","arguments":{"path":"note.txt"}}`, "found it"),
				callStep("search_tools", `{"query":"move or rename a file"}`, "peer__"),
				callStep("call_tool", `{"name":"peer__move_file","arguments":{"source":"note.txt","destination":"moved.txt"}}`, "denies"),
			)
			if strings.Contains(results[0], "write_file") || strings.Contains(results[6], "move_file") {
				t.Errorf("the list is %s, and the search for a denied tool gave %s", results[0], results[6])
			}
			if text, err := os.ReadFile(filepath.Join(project, "note.txt")); string(text) != "found it" {
				t.Errorf("the file holds %q: %v", text, err)
			}
		})
	}
}

// No tool that needs a network is called, and the servers' proxy refuses everything. With -v, this prints the manual's figures.
func TestRealServersArePinnedAndSearched(t *testing.T) {
	t.Parallel()
	refuser := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer refuser.Close()
	dir := harness.TempDir(t)
	servers := map[string][]string{
		"context7": {"context7-mcp"}, "everything": {"mcp-server-everything"}, "filesystem": {"mcp-server-filesystem", dir}, "github": {"mcp-server-github"},
		"memory": {"mcp-server-memory"}, "notion": {"notion-mcp-server"}, "playwright": {"playwright-mcp", "--headless"}, "thinking": {"mcp-server-sequential-thinking"},
	}
	var upstreams, members []string
	for name, argv := range servers {
		upstreams = append(upstreams, name+": {"+upstreamFor(t, serverEntry{Type: "stdio", Command: npmTool(t, argv[0]), Args: argv[1:], Env: map[string]string{
			"HOME": dir, "HTTP_PROXY": refuser.URL, "HTTPS_PROXY": refuser.URL, "NODE_USE_ENV_PROXY": "1", "BASE_URL": refuser.URL, "CONTEXT7_API_URL": refuser.URL,
		}})+"}")
		members = append(members, "{upstream: "+name+", timeout: 90s}")
	}
	config := harness.Config(fmt.Sprintf("pin: tools.lock\nupstreams: {%s, all: {merge: [%s]}}\nendpoints: {/plain: all, /mcp: {upstream: all, search: true}, /everything: everything}",
		strings.Join(upstreams, ", "), strings.Join(members, ", ")))
	stdoutOf(t, harness.Command(t, harness.Options{Args: []string{"pin", "--config", harness.ConfigFile}, Config: config, Dir: dir}))

	g := harness.Start(t, harness.Options{Config: config, Dir: dir})
	list := func(url string) wire.Value {
		return harness.Modern(wire.MethodListTools, "").Send(t, url).Result().Get("tools")
	}
	plain, searched := list(g.URL+"/plain"), list(g.MCP)
	t.Logf("%d tools take %d bytes, and with search %d bytes", len(slices.Collect(plain.Elements())), len(plain), len(searched))
	for name := range servers {
		if !strings.Contains(string(searched), name+" (") {
			t.Errorf("the model is not told of %s: %s", name, searched)
		}
	}
	if len(searched) > len(plain)/20 {
		t.Errorf("search leaves %d bytes of %d", len(searched), len(plain))
	}
	for query, want := range map[string]string{"open a pull request": "github__create_pull_request", "take a screenshot": "playwright__browser_take_screenshot"} {
		if got := harness.CallTool("search_tools", `{"query":"`+query+`"}`).Send(t, g.MCP).Text(); !strings.Contains(got, `"`+want+`"`) {
			t.Errorf("%q does not find %s", query, want)
		}
	}
	// This server has further tools for clients with capabilities.
	everything, echo := route{server: serverEntry{Type: "http", URL: g.URL + "/everything"}}, callStep("echo", `{"message":"pinned"}`, "Echo: pinned")
	everything.follow(t, claudeCode(), dir, echo)
	everything.follow(t, typeScriptClient("v1"), dir, echo, step{Method: wire.MethodListTools, want: "trigger-elicitation-request"})
	if changes := g.Logs("definition changed"); len(changes) > 0 {
		t.Errorf("a server that has not changed is reported: %s", changes)
	}
}
