package proxy

import (
	"context"
	"slices"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// refuseVersion refuses a revision whose rules the gateway cannot check, and
// offers those that both it and the endpoint's server know.
func (x *exchange) refuseVersion(requested string) error {
	const patience, lifetime = 5 * time.Second, 30 * time.Second
	endpoint, discover := x.endpoint, x.request.Neutral(wire.MethodDiscover)
	listed, _ := endpoint.versions.Get(x.ctx, patience, func(ctx context.Context) ([]string, time.Duration, error) {
		result, err := upstream.Call(ctx, endpoint.Backends[endpoint.policy.UpstreamFor(nil, wire.MethodDiscover)].Upstream, discover)
		return result.Get("supportedVersions").Strings(), lifetime, err
	})
	supported := slices.DeleteFunc(slices.Clone(listed), func(version string) bool {
		return version == requested || version != wire.ModernVersion && !wire.IsLegacyVersion(version)
	})
	if len(supported) == 0 {
		supported = []string{wire.ModernVersion}
	}
	refusal := wire.ReasonUnsupportedVersion.Refuse("the protocol version %s is not supported", wire.Quote(requested))
	refusal.Data = wire.Object{"requested": wire.String(requested), "supported": wire.StringArray(supported)}
	return refusal
}
