package config

import (
	"slices"
	"strings"

	"mcp-gateway/auth"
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

// checkSubjectsApart refuses what would let in one source's subject for another's of the same name.
// letsIn says that matching does. A condition can let a subject in by being false as well as true.
func (l *loader) checkSubjectsApart(at key, m *Match, letsIn bool, when *auth.Condition, sources []string) {
	if m.Issuer != nil || m.Claims["iss"] != nil || when.Reads("issuer") || when.ReadsClaim("iss") {
		return
	}
	letsSomeIn := func(patterns []string) bool { return letsIn && patterns != nil && !slices.Contains(patterns, "*") }
	switch {
	case when.Reads("subject") || letsSomeIn(m.Subject):
	case when.ReadsClaim("sub") || letsSomeIn(m.Claims["sub"]): // a static token has no claims
		sources = slices.DeleteFunc(slices.Clone(sources), func(source string) bool { return source == match.StaticIssuer })
	default:
		return
	}
	if len(sources) > 1 {
		l.report(at, "goes by the subject, but this endpoint has several sources that can each give that subject. "+
			`Add to match the one that you mean: issuer: %s. For all of them, write issuer: "*"`, strings.Join(sources, ", or issuer: "))
	}
}

func listOrNone(names []string) string {
	if names == nil {
		return "none"
	}
	return strings.Join(names, ", ")
}
