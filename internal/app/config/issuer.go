package config

import (
	"slices"
	"strings"

	"mcp-gateway/internal/base/match"
)

// Sources returns where an endpoint's subjects come from, as match.issuer names them. A nil section has the generated token.
func (a *Auth) Sources() (sources []string) {
	if a == nil || len(a.Tokens) > 0 {
		sources = append(sources, match.StaticIssuer)
	}
	if a == nil {
		return sources
	}
	for _, issuer := range a.Issuers {
		sources = append(sources, issuer.Issuer)
	}
	if a.Login != nil && !slices.Contains(sources, a.Login.Issuer) {
		sources = append(sources, a.Login.Issuer)
	}
	return sources
}

// ReadsIssuer reports whether a route, a rule, a rate limit or a hook tells one source from another.
func (e *Endpoint) ReadsIssuer() bool {
	return slices.ContainsFunc(e.Routes, func(r Route) bool { return r.Match.Issuer != nil }) ||
		slices.ContainsFunc(e.Access, func(r Rule) bool { return r.Match.Issuer != nil || r.Condition.Reads("issuer") }) ||
		slices.ContainsFunc(e.RateLimits, func(r RateLimit) bool { return r.Match.Issuer != nil }) ||
		slices.ContainsFunc(e.Hooks, func(h Hook) bool { return h.Match.Issuer != nil })
}

// checkIssuerKnown refuses an issuer that no caller has, since a deny rule with a mistyped one would deny nothing.
func (l *loader) checkIssuerKnown(at key, m *Match, sources []string) {
	for _, pattern := range m.Issuer {
		if !slices.ContainsFunc(sources, match.NewGlobs([]string{pattern}).Match) {
			l.report(at.child("issuer"), "no caller of this endpoint comes from %q. Its sources are: %s", pattern, listOrNone(sources))
		}
	}
}

func listOrNone(names []string) string {
	if names == nil {
		return "none"
	}
	return strings.Join(names, ", ")
}
