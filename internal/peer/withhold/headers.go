package withhold

import (
	"context"
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/baggage"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// HeaderOptions say which of a client's headers one server gets. The protocol's own always pass.
type HeaderOptions struct {
	// ThirdParty withholds all others. Without it, only credentials are withheld.
	ThirdParty bool
	// Forward names those that pass all the same.
	Forward []string
}

// Headers returns next without the headers that opts withhold.
func Headers(next upstream.Upstream, opts HeaderOptions) upstream.Upstream {
	return upstream.Func(func(ctx context.Context, req *upstream.Request) (*upstream.Reply, error) {
		for name, values := range req.Header {
			if opts.withholds(name, values) {
				req = req.Clone()
				maps.DeleteFunc(req.Header, opts.withholds)
				break
			}
		}
		if opts.ThirdParty { // or tracing would write the header's content again
			ctx = baggage.ContextWithoutBaggage(ctx)
		}
		return next.Send(ctx, req)
	})
}

func (o HeaderOptions) withholds(name string, values []string) bool {
	switch {
	case strings.HasPrefix(name, "Mcp-"), name == wire.HeaderLastEvent,
		slices.ContainsFunc(o.Forward, func(forwarded string) bool { return strings.EqualFold(forwarded, name) }):
		return false
	case o.ThirdParty:
		return true
	}
	return namesCredential(name) || slices.ContainsFunc(values, holdsJWT)
}

// namesCredential goes by words, since each proxy that signs people in has its own names for the token that it adds.
func namesCredential(name string) bool {
	switch name {
	case "User-Agent", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "Idempotency-Key":
		return false
	}
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	words := [...]string{
		"auth", "token", "jwt", "assertion", "secret", "passw", "credential", "cookie", "apikey", "-key", "signature",
		"oidc", "saml", "userinfo", "client-cert", "client-principal", "cf-access-", "x-goog-iap-", "x-pomerium-",
	}
	return slices.ContainsFunc(words[:], func(word string) bool { return strings.Contains(name, word) })
}

// holdsJWT knows one by its three or five parts, of which the first is JSON in base64.
func holdsJWT(value string) bool {
	_, rest, found := strings.Cut(value, "eyJ")
	return found && strings.Count(rest, ".") >= 2
}
