package gateway

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"mcp-gateway/internal/base/localnet"
)

// URL returns where clients reach the gateway over TCP, or "".
func (g *Gateway) URL() string { return cmp.Or(g.first.PublicURL, g.servers.url) }

// AdminURL returns where the status page is served over TCP, or "".
func (g *Gateway) AdminURL() string {
	if s := g.servers.admin; s != nil && !localnet.IsLocal(s.address) {
		return "http://" + reachable(s.listener.Addr())
	}
	return ""
}

// Token returns the generated token, or "" if no endpoint uses it. It may be
// called only before Run.
func (g *Gateway) Token() string { return g.localToken }

// Imports reports whether the configuration takes servers from a client's list.
func (g *Gateway) Imports() bool { return len(g.first.Import) > 0 }

// clientEntry is one server in the mcpServers list that most clients read.
type clientEntry struct {
	Type    string            `json:"type,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
}

// Welcome prints each endpoint's URL, and a client config to paste: for /mcp if
// there is such an endpoint, else for each. It may be called only before Run.
func (g *Gateway) Welcome(w io.Writer) error {
	endpoints := g.first.Endpoints
	var text strings.Builder
	entries := map[string]clientEntry{}
	text.WriteString("Serving:\n")
	for _, path := range slices.Sorted(maps.Keys(endpoints)) {
		entry := g.entry(path)
		fmt.Fprintf(&text, "  %s\n", cmp.Or(entry.URL, path+" on "+g.servers.front[0].address))
		if path == "/mcp" || endpoints["/mcp"] == nil {
			entries[cmp.Or(strings.Trim(strings.TrimSuffix(path, "/mcp"), "/"), "gateway")] = entry
		}
	}
	list, err := json.MarshalIndent(map[string]map[string]clientEntry{"mcpServers": entries}, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s\nPaste this into your client's config:\n\n%s\n\n", &text, list)
	}
	return err
}

func (g *Gateway) entry(path string) clientEntry {
	if g.URL() == "" { // few clients can dial a socket, but all can run connect
		self, _ := os.Executable()
		return clientEntry{Command: cmp.Or(self, "mcp-gateway"), Args: []string{"connect", g.servers.front[0].address, "--path", path}}
	}
	entry := clientEntry{Type: "http", URL: g.URL() + path}
	if section := g.first.Endpoints[path].Auth; section == nil {
		entry.Headers = map[string]string{"Authorization": "Bearer " + g.localToken}
	} else if len(section.Tokens) > 0 {
		entry.Headers = map[string]string{"Authorization": "Bearer YOUR_TOKEN"}
	}
	return entry
}
