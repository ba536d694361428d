package routing

import (
	"context"
	"time"

	"mcp-gateway/internal/peer/era"
	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

const probeMessageBytes = 1 << 20

// prober asks one server whether it works.
type prober struct {
	server  upstream.Upstream
	timeout time.Duration
	legacy  bool // as configured
	asker   *era.Prober
}

func (p *prober) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, p.timeout, wire.ReasonUpstreamTimeout.Refuse("no answer to a probe in %s", p.timeout))
	defer cancel()
	if p.asker == nil {
		p.asker = &era.Prober{Server: p.server, Legacy: p.legacy}
	}
	return p.asker.Check(ctx, upstream.Own(wire.MethodDiscover, wire.Limits{MessageBytes: probeMessageBytes}))
}
