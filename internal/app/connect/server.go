package connect

import (
	"context"
	"crypto/rand"
	"log/slog"
	"time"

	"mcp-gateway/internal/base/seal"
	"mcp-gateway/internal/peer/catalog"
	"mcp-gateway/internal/wire"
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
	b.Use(withParamHeaders(server, tools), tools, keys)
	return b, nil
}

// withParamHeaders mirrors the arguments that a tool annotates into Mcp-Param
// headers, which a client on stdio knows nothing of.
func withParamHeaders(server upstream.Upstream, tools *catalog.Catalog) upstream.Upstream {
	watched := tools.Watch(server)
	send := func(ctx context.Context, req *upstream.Request, tool catalog.Tool) (*upstream.Reply, error) {
		req = req.Clone()
		tool.Bindings.Mirror(req.Header, req.Message.Args)
		return watched.Send(ctx, req)
	}
	return upstream.Func(func(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
		if !req.Modern || req.Method() != wire.MethodCallTool {
			return watched.Send(ctx, req)
		}
		// Without a list the call goes on, and the server says what is wrong.
		tool, _ := tools.Find(ctx, server, req, time.Now())
		reply, err := send(ctx, req, tool)
		if err != nil || reply.Message == nil || reply.Message.ErrorCode() != wire.CodeHeaderMismatch {
			return reply, err
		}
		// The annotations may have changed, and the server has not run the call.
		reply.Close()
		tool, _ = tools.Recheck(ctx, server, req, time.Now())
		return send(ctx, req, tool)
	})
}
