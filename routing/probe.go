package routing

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"mcp-gateway/internal/peer/cause"
	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

const probeMessageBytes = 1 << 20

// prober asks one server whether it works, in that server's era.
type prober struct {
	server  upstream.Upstream
	timeout time.Duration
	legacy  bool
	// keepsSessions is set for a server that refuses DELETE. It gets no more
	// initialize, and its refusal of server/discover has to show that it is up.
	keepsSessions bool
	// refusesWith500 is set for a server that answers server/discover with 500, and yet serves initialize.
	refusesWith500 bool
}

func (p *prober) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, p.timeout, wire.ReasonUpstreamTimeout.Refuse("no answer to a probe in %s", p.timeout))
	defer cancel()
	req := upstream.Own(wire.MethodDiscover, wire.Limits{MessageBytes: probeMessageBytes})
	got500 := false
	if !p.legacy || p.keepsSessions {
		served, err := p.ask(ctx, req)
		switch got500 = cause.MayBeUnknownMethod(nil, err); {
		case got500 && p.keepsSessions && p.refusesWith500:
			return nil
		case !got500 && (served || err != nil || p.keepsSessions):
			return err
		}
	}

	req.Modern, req.Header = false, http.Header{}
	served, err := p.ask(ctx, req.Derive(wire.MethodInitialize, upstream.InitializeParams(wire.EmptyObject())))
	p.refusesWith500 = got500 && served
	if p.legacy = served; err == nil && !served {
		return fmt.Errorf("the server refuses both %s and %s", wire.MethodDiscover, wire.MethodInitialize)
	}
	return err
}

// ask reports whether the server serves the request's era, or an error if it is
// in trouble. It ends any session that the request opened.
func (p *prober) ask(ctx context.Context, req *upstream.Request) (served bool, err error) {
	reply, err := p.server.Send(ctx, req)
	if err != nil {
		return false, err
	}
	answer, err := reply.Answer()
	reply.Close()
	if reply.Session != nil {
		end := &upstream.Request{Verb: http.MethodDelete, Header: http.Header{}, Caller: req.Caller, Session: reply.Session, Limits: req.Limits}
		if ended, err := p.server.Send(ctx, end); err == nil {
			ended.Close()
			p.keepsSessions = ended.Status == http.StatusMethodNotAllowed
		}
	}
	switch {
	case reply.Status >= http.StatusInternalServerError:
		return false, fmt.Errorf("the server answered a probe with %d: %w", reply.Status, &cause.StatusError{Status: reply.Status, Body: http.StatusText(reply.Status)})
	case upstream.IsGuarded(reply.Status):
		// A probe speaks for no user, so a server may be well and still refuse it.
		return true, nil
	case err != nil:
		return false, err
	}
	versions := answer.Result.Get("supportedVersions")
	return answer.Result != nil && (versions == nil || slices.Contains(versions.Strings(), wire.ModernVersion)), nil
}
