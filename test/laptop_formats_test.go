//go:build linux

package test

import (
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcp-gateway/test/harness"
)

// savedServer is the address at which testdata/connect-1 logged in. A login is kept by its URL.
const savedServer = "127.0.0.1:18457"

// testdata/connect-1 was made by connect --login, and its access token has expired since. Never make it again.
func TestConnectUsesALoginOfFormatOne(t *testing.T) {
	t.Parallel()
	dir, up := harness.TempDir(t), harness.NewUpstream(t, harness.UpstreamOptions{Name: "served"})
	state := filepath.Join(dir, "home", ".config", "mcp-gateway")
	if err := os.CopyFS(state, os.DirFS("testdata/connect-1")); err != nil {
		t.Fatal(err)
	}
	postponeExpiry(t, filepath.Join(state, "connect.db"))
	server := &httptest.Server{Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token" && r.FormValue("refresh_token") == "saved-refresh" && r.FormValue("client_id") == "saved-client":
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"access_token":"refreshed","token_type":"bearer"}`)
		case r.Header.Get("Authorization") == "Bearer refreshed":
			up.ServeHTTP(w, r)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	})}}
	harness.Eventually(t, savedServer+" to be free", func() bool {
		server.Listener, _ = net.Listen("tcp", savedServer)
		return server.Listener != nil
	})
	server.Start()
	defer server.Close()

	cmd := harness.Command(t, harness.Options{Dir: dir, Args: []string{"connect", server.URL + "/mcp"}})
	cmd.Stdin = strings.NewReader(harness.CallTool("echo", "{}").Body + "\n")
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "served") {
		t.Errorf("got %s, %v", out, err)
	}
}

// newMergedHome copies testdata/setup-1, in which setup has given two clients one entry each. Never make it again.
func newMergedHome(t *testing.T) setupHome {
	t.Helper()
	h, saved := setupHome{ownHome: newOwnHome(t, "")}, os.DirFS("testdata/setup-1")
	here := strings.NewReplacer("/home/you", h.path(""), "/usr/local/bin/mcp-gateway", harness.Binary(t))
	if err := fs.WalkDir(saved, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			harness.WriteFile(t, h.path(name), here.Replace(h.read("testdata/setup-1", name)))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	h.lists = map[string]string{
		".claude.json":       h.read(h.state, "backups/002-claude-code/.claude.json"),
		".codex/config.toml": h.read(h.state, "backups/003-codex/config.toml"),
	}
	return h
}

func TestAMergedHomeOfFormatOneWorksStaysMergedAndIsUndone(t *testing.T) {
	t.Parallel()
	h, path := newMergedHome(t), "PATH="+filepath.Dir(childBinary(t))
	claude := h.read(h.path(".claude.json"), "")
	if h.run("", 0, "--yes"); h.read(h.path(".claude.json"), "") != claude {
		t.Errorf("setup has changed the list to\n%s", h.read(h.path(".claude.json"), ""))
	}
	h.launch(".claude.json", "gateway", "shop", path).want("notes__env", "WHERE", filepath.Join(h.root, "shop"))
	if tools := h.launch(".codex/config.toml", "gateway", "blog", path).tools(); slices.Contains(tools, "build__pid") || !slices.Contains(tools, "build__env") {
		t.Errorf("the tools are %q", tools)
	}
	h.run("", 0, "--undo", "--yes")
	if h.wantListsAsTheyWere(); h.read(h.state, "gateway.yaml") != "" {
		t.Error("gateway.yaml is still there")
	}
}
