//go:build unix

package test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcp-gateway/test/harness"
)

func TestAProjectThatIsNotThereIsNotReplacedByAnother(t *testing.T) {
	t.Parallel()
	h := newOwnHome(t, `upstreams: {a: {command: SERVER, dir: "${workspaceFolder}"}, b: {command: SERVER}}`)
	for _, project := range []string{"${workspaceFolder}", "../removed"} {
		if tools := h.open("", h.command("elsewhere", nil, "connect", "--project", project)).tools(); slices.Contains(tools, "a__dir") || !slices.Contains(tools, "b__dir") {
			t.Errorf("with %s, the tools are %q", project, tools)
		}
	}
}

func TestAnEntryForOneServerIsNotBlamedForWhatAnotherNeeds(t *testing.T) {
	t.Parallel()
	h := newOwnHome(t, `upstreams: {a: {command: SERVER}, b: {command: SERVER, env: {KEY: "${KEY_OF_B}"}}}`)
	h.open("", h.command("p", []string{"KEY_OF_B=b"}, "connect", "--path", "/b/mcp")).want("env", "KEY", "b")
	h.connect("p").want("echo", "hi", "hi")
	if status := h.says(0, "status"); strings.Contains(status, "KEY_OF_B") {
		t.Errorf("status says\n%s", status)
	}
	wantLines(t, h.says(0, "restart", "b"), "b starts afresh")
	if p := harness.Launch(t, h.command("p", nil, "connect", "--path", "/b/mcp")); p.Wait() != 0 || !strings.Contains(p.Stderr(), "KEY_OF_B is not set") {
		t.Errorf("a client that lacks the variable is told %q", p.Stderr())
	}
}

func TestAClientByURLGetsNoVariableOfTheClientThatStartedTheGateway(t *testing.T) {
	t.Parallel()
	address := harness.FreeAddress(t)
	h := newOwnHome(t, `listen: "${ADDRESS}"
auth: {anonymous: true}
import: [list.json]
upstreams:
  a: {command: SERVER, env: {KEY: "${KEY}"}}
  b: {command: SERVER, env: {KEY: "${KEY:-none}", PLACE: "${HOME}"}}`)
	harness.WriteFile(t, filepath.Join(h.state, "list.json"), fmt.Sprintf(`{"mcpServers": {"c": {"command": %q, "env": {"KEY": "${KEY}"}}}}`, childBinary(t)))
	byURL := func(server, variable string) string {
		return harness.CallTool("env", `{"text":"`+variable+`"}`).Send(t, "http://"+address+"/"+server+"/mcp").Body()
	}
	first := h.connect("p", "ADDRESS="+address, "KEY=secret-of-the-first")
	first.want("env", "KEY", "secret-of-the-first")
	for server, want := range map[string]string{"a": "unknown_endpoint", "b": `"none"`, "c": "unknown_endpoint"} {
		if got := byURL(server, "KEY"); !strings.Contains(got, want) {
			t.Errorf("%s gave %s", server, got)
		}
	}
	if got, status := byURL("b", "PLACE"), h.says(0, "status"); !strings.Contains(got, h.root) || strings.Contains(status, "is not set") {
		t.Errorf("HOME gave %s, and status says\n%s", got, status)
	}
	if !strings.Contains(h.read(h.state, "gateway.log"), "KEY is not set for clients that come by URL") {
		t.Error("the log does not say why a server is left out")
	}

	_ = first.Close()
	harness.Launch(t, h.command("p", nil, "stop")).Wait()
	waitGone(t, h.gateway(0))
	own := harness.Launch(t, h.command("p", []string{"ADDRESS=" + address, "KEY=chosen"}, "daemon"))
	harness.Eventually(t, "the gateway to be ready", func() bool { return strings.Contains(own.Stderr(), `"ready"`) })
	if got := byURL("a", "KEY"); !strings.Contains(got, `"chosen"`) {
		t.Errorf("a gateway that the user ran gave %s", got)
	}
}
