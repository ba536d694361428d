//go:build unix

package test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

func TestConnectServesARealClientOfEitherEra(t *testing.T) {
	t.Parallel()
	for _, serverEra := range []string{"modern", "legacy"} {
		for _, version := range []string{wire.ModernVersion, wire.LatestLegacyVersion} {
			t.Run(version+" to "+serverEra, func(t *testing.T) {
				t.Parallel()
				ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
				defer cancel()
				cmd := harness.Command(t, harness.Options{Args: []string{"connect", harness.Everything(t, serverEra).Target}})
				client := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil)
				session, err := client.Connect(ctx, &mcp.CommandTransport{Command: cmd}, &mcp.ClientSessionOptions{ProtocolVersion: version})
				if err != nil {
					t.Fatal(err)
				}
				if got := session.InitializeResult().ProtocolVersion; got != version {
					t.Errorf("the version is %s", got)
				}
				// A modern server refuses this call unless Mcp-Param-Region mirrors its argument.
				result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "test_x_mcp_header", Arguments: map[string]string{"region": "é"}})
				if err != nil || result.IsError {
					t.Errorf("got %v, %v", result, err)
				}
				if err := session.Close(); err != nil {
					t.Errorf("connect did not end cleanly: %v", err)
				}
			})
		}
	}
}

func TestWrapServesItsEndpointUntilStdinEnds(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(harness.TempDir(t), "s")
	cmd := harness.Command(t, harness.Options{Args: []string{"wrap", "--", childBinary(t)}, Env: []string{"MCP_ENDPOINT=" + socket, "OWN=${kept}"}})
	stdin, _ := cmd.StdinPipe()
	defer stdin.Close()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(stdout).ReadString('\n'); line != "ready\n" {
		t.Fatalf("got %q, %v", line, err)
	}

	const url = "http://localhost/mcp"
	client := harness.SocketClient("unix:" + socket)
	if got := harness.CallTool("env", `{"text":"OWN"}`).Via(client).Send(t, url).Text(); got != "${kept}" {
		t.Errorf("OWN is %q", got)
	}
	session := harness.Initialize("{}").Via(client).Open(t, url)
	pids := []int{childNumber(t, url, harness.CallTool("pid", "{}").Via(client)), childNumber(t, url, session.CallTool("pid", "{}"))}

	_ = stdin.Close()
	exited := make(chan error)
	go func() { exited <- cmd.Wait() }()
	if err := harness.Receive(t, "the exit", exited); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(socket); err == nil || !childIsGone(pids[0]) || !childIsGone(pids[1]) {
		t.Errorf("the socket or one of %v is left", pids)
	}
}

func TestStdioOnASocketTarget(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(harness.TempDir(t), "s")
	server := harness.Launch(t, exec.Command(childBinary(t), "-socket", socket))
	harness.Eventually(t, "the socket", func() bool { _, err := os.Stat(socket); return err == nil })
	g := harness.Serve(t, fmt.Sprintf("upstreams: {a: {targets: [%q], transport: stdio}}", "unix:"+socket))
	for _, call := range []*harness.Request{harness.CallTool("pid", "{}"), harness.Initialize("{}").Open(t, g.MCP).CallTool("pid", "{}")} {
		if got := childNumber(t, g.MCP, call); got != server.PID() {
			t.Errorf("process %d answered", got)
		}
	}
}
