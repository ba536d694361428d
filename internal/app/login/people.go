package login

import (
	"fmt"
	"slices"
	"strings"

	"mcp-gateway/internal/base/match"
	"mcp-gateway/internal/wire"
)

// People selects by subject and by claims, all of which must match. Each takes
// any of its globs, and a claim that is a list matches by any of its elements.
// The zero value is everyone.
type People struct {
	Subject []string
	Claims  map[string][]string
}

// Grant lets some people have some scopes.
type Grant struct {
	People
	Scopes []string
}

// person is who the provider says has signed in.
type person struct {
	Subject string `json:"sub"`
	// Claims is an object of those that the operator has asked for.
	Claims wire.Value `json:"claims,omitzero"`
}

func (p People) include(who person) bool {
	if p.Subject != nil && !match.NewGlobs(p.Subject).Match(who.Subject) {
		return false
	}
	for name, patterns := range p.Claims {
		values := []wire.Value{who.Claims.Get(name)}
		if values[0].IsArray() {
			values = slices.Collect(values[0].Elements())
		}
		if !slices.ContainsFunc(values, func(value wire.Value) bool {
			text, isScalar := value.Scalar()
			return isScalar && match.NewGlobs(patterns).Match(text)
		}) {
			return false
		}
	}
	return true
}

func (s *Server) admit(who person) error {
	if slices.ContainsFunc(s.opts.Allow, func(p People) bool { return p.include(who) }) {
		return nil
	}
	var missing []string
	for _, p := range s.opts.Allow {
		for name := range p.Claims {
			if who.Claims.Get(name).IsNothing() && !slices.Contains(missing, name) {
				missing = append(missing, name)
			}
		}
	}
	cause := fmt.Errorf("the subject is %s", wire.Quote(who.Subject))
	if slices.Sort(missing); missing != nil {
		cause = fmt.Errorf("%w, and the provider gave no claim %s (auth.login.scopes, auth.login.claims)", cause, strings.Join(missing, ", "))
	}
	return refuse(codeAccessDenied, "this account may not use the gateway (auth.login.allow)").because(cause)
}

// knownScopes are all that anyone may get, sorted.
func (s *Server) knownScopes() (scopes []string) {
	for _, grant := range s.opts.Grants {
		scopes = append(scopes, grant.Scopes...)
	}
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

// keepKnown drops the scopes that no one may get. Clients add their own, such as offline_access.
func (s *Server) keepKnown(asked []string) []string {
	return slices.DeleteFunc(s.knownScopes(), func(scope string) bool { return !slices.Contains(asked, scope) })
}

// granted returns those of the scopes that the operator lets this person have.
func (s *Server) granted(who person, asked []string) []string {
	return slices.DeleteFunc(slices.Clone(asked), func(scope string) bool {
		return !slices.ContainsFunc(s.opts.Grants, func(g Grant) bool { return slices.Contains(g.Scopes, scope) && g.include(who) })
	})
}
