//go:build unix

package test

import (
	"slices"
	"strings"
	"testing"

	"mcp-gateway/test/harness"
)

func (h *ownHome) status() string {
	p := harness.Launch(h.t, h.command("", nil, "status"))
	p.Wait()
	return p.Stdout()
}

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
	if status := h.status(); strings.Contains(status, "KEY_OF_B") {
		t.Errorf("status says\n%s", status)
	}
	if p := harness.Launch(t, h.command("p", nil, "connect", "--path", "/b/mcp")); p.Wait() != 0 || !strings.Contains(p.Stderr(), "KEY_OF_B is not set") {
		t.Errorf("a client that lacks the variable is told %q", p.Stderr())
	}
}
