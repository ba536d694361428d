package connect

import (
	"crypto/rand"
	"log/slog"
	"time"

	"mcp-gateway/internal/base/seal"
	"mcp-gateway/internal/peer/catalog"
	"mcp-gateway/upstream"
	"mcp-gateway/upstream/bridge"
)

// newBridge makes a server of either era serve a client of either era.
func newBridge(server upstream.Upstream, log *slog.Logger) (*bridge.Bridge, error) {
	server = withoutInvalidTools(server, log)
	keys, err := seal.NewKeys([]string{rand.Text() + rand.Text()})
	if err != nil {
		return nil, err
	}
	// The one client is there for as long as the process is, and its user may be away.
	store := bridge.NewStore(bridge.Limits{IdleTimeout: 24 * time.Hour, InputTimeout: time.Hour, Sessions: maxCalls})
	b, tools := bridge.New(bridge.Options{Store: store, Log: log}), catalog.New(false)
	b.Use(tools.Mirror(tools.Watch(server)), tools, keys) // a client on stdio sends no Mcp-Param headers
	return b, nil
}
