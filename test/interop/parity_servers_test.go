//go:build interop

package interop

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

// A realServer is a server, and a scenario for it.
type realServer struct {
	// entry reaches the server. Each call gives a launched one a home of its own.
	entry func(t *testing.T, project string) serverEntry
	// steps may name the project's directory as $PROJECT.
	steps []step
}

// notesSteps are the scenario for both Python servers.
func notesSteps() []step {
	return []step{
		{Method: wire.MethodListTools, want: "Gives structured content"},
		callStep("count", "{}", "count 1"),
		callStep("person", `{"name":"Zoë <&> 世界"}`, "世界"),
		callStep("count", "{}", "count 2"),
		callStep("fail", "{}", "out of paper"),
		callStep("roots", "{}", "file://$PROJECT"),
		callStep("greet", "{}", "Hello, tester"),
		{Method: wire.MethodGetPrompt, Name: "review", Arguments: wire.Value(`{"topic":"tea"}`), want: "Review tea"},
		{Method: wire.MethodReadResource, Name: "note://tea", want: "A note on tea"},
		callStep("count", "{}", "count 3"),
	}
}

func pythonServer(*testing.T) realServer {
	return realServer{steps: notesSteps(), entry: func(t *testing.T, _ string) serverEntry {
		t.Helper()
		return serverEntry{Type: "stdio", Command: tool(t, "python3"), Args: []string{scriptPath("parity-sdk-server.py"), "stdio"}}
	}}
}

func pythonSSEServer(t *testing.T) realServer {
	t.Helper()
	return listeningPythonServer(t, "sse", "/sse", scriptPath("parity-sdk-server.py"), "sse")
}

func fastMCPServer(t *testing.T) realServer {
	t.Helper()
	return listeningPythonServer(t, "http", "/mcp", scriptPath("parity-fastmcp-server.py"))
}

func listeningPythonServer(t *testing.T, transport, path string, args ...string) realServer {
	t.Helper()
	address := harness.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	cmd := exec.Command(tool(t, "python3"), append(args, port)...)
	cmd.Env = isolatedEnv(t)
	harness.Launch(t, cmd)
	harness.WaitListening(t, address)
	return realServer{steps: notesSteps(), entry: func(*testing.T, string) serverEntry {
		return serverEntry{Type: transport, URL: "http://" + address + path}
	}}
}

// filesystemServer may use the project, until the client's roots replace it.
func filesystemServer(*testing.T) realServer {
	return realServer{
		entry: func(t *testing.T, project string) serverEntry {
			t.Helper()
			return serverEntry{Type: "stdio", Command: npmTool(t, "mcp-server-filesystem"), Args: []string{project}}
		},
		steps: []step{
			{Method: wire.MethodListTools, want: "list_allowed_directories"},
			callStep("write_file", `{"path":"note.txt","content":"from the client"}`, "Successfully wrote"),
			callStep("read_text_file", `{"path":"$PROJECT/note.txt"}`, "from the client"),
			callStep("read_text_file", `{"path":"missing.txt"}`, "ENOENT"),
			callStep("list_allowed_directories", "{}", "$PROJECT"),
		},
	}
}

// playwrightServer drives Chromium on a page of the test's. Its profile takes one browser at a time.
func playwrightServer(t *testing.T) realServer {
	t.Helper()
	return realServer{
		entry: func(t *testing.T, _ string) serverEntry {
			t.Helper()
			home := harness.TempDir(t)
			// Playwright sets the profile itself.
			flags := slices.DeleteFunc(chromiumArgs(t), func(flag string) bool { return strings.HasPrefix(flag, "--user-data-dir") })
			config := filepath.Join(home, "playwright.json")
			harness.WriteFile(t, config, fmt.Sprintf(`{"browser": {"browserName": "chromium", "launchOptions": {"chromiumSandbox": %t, "args": %s}}}`,
				os.Geteuid() != 0, toJSON(t, flags)))
			return serverEntry{Type: "stdio", Command: npmTool(t, "playwright-mcp"), Env: map[string]string{"HOME": home, "TMPDIR": home}, Args: []string{
				"--config", config, "--headless", "--executable-path", tool(t, "chromium"), "--user-data-dir", filepath.Join(home, "profile"),
				"--output-dir", filepath.Join(home, "output"), "--snapshot-mode", "none", "--timeout-settle", "0", "--timeout-action", "45000",
			}}
		},
		steps: []step{
			visitStep(t, "Oolong"),
			callStep("browser_evaluate", `{"function":"() => document.querySelector('h1').textContent"}`, "About Oolong"),
			{Method: wire.MethodListTools, want: "browser_click"},
		},
	}
}

// visitStep serves a page, and has Playwright's server go there.
func visitStep(t *testing.T, title string) step {
	t.Helper()
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><title>%[1]s</title><link rel="icon" href="data:,"><h1>About %[1]s</h1>`, title)
	}))
	t.Cleanup(page.Close)
	return callStep("browser_navigate", fmt.Sprintf(`{"url":%q}`, page.URL), "Page Title: "+title)
}
