// Package leased counts what a wrapper holds for one request against limits.buffered_bytes.
package leased

import (
	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// Reply takes size bytes of the budget, or refuses, before it calls send. They are
// given back when the reply closes.
func Reply(req *upstream.Request, size int, send func() (*upstream.Reply, error)) (*upstream.Reply, error) {
	if size <= wire.UncountedBytes {
		return send()
	}
	lease := &wire.Lease{Budget: req.Limits.Budget}
	if err := lease.Grow(size); err != nil {
		return nil, wire.AsRefusal(err).BeforeSending()
	}
	reply, err := send()
	if err != nil {
		lease.Release()
		return nil, err
	}
	reply.OnClose(lease.Release)
	return reply, nil
}
