package auth

import (
	"slices"
	"strings"

	"mcp-gateway/internal/base/identity"
	"mcp-gateway/internal/wire"
)

// noRule is what the log calls the denial of a request that no rule matches.
const noRule = "default"

// Access holds an endpoint's rules. The first that matches a request decides it,
// and a request that none matches is denied.
type Access struct {
	rules []*rule
	auth  *Authenticator
	// scopes are all that the endpoint has a use for, sorted.
	scopes []string
}

// NewAccess compiles rules. auth words the challenge for a missing scope.
func NewAccess(rules []Rule, auth *Authenticator) *Access {
	a := &Access{auth: auth, scopes: slices.Clone(auth.resource.scopes)}
	for position, r := range rules {
		a.rules = append(a.rules, newRule(r, position))
		a.scopes = append(a.scopes, r.Scopes...)
	}
	slices.Sort(a.scopes)
	a.scopes = slices.Compact(a.scopes)
	return a
}

// Check returns the name of the rule that decides a message, or "" if it needs
// none. An error is a *wire.Refusal.
func (a *Access) Check(caller *identity.Caller, m *wire.Message) (rule string, err error) {
	return a.CheckWithin(nil, caller, m)
}

// CheckWithin is Check, with what the rules decode of the arguments counted against a budget.
func (a *Access) CheckWithin(memory *wire.Budget, caller *identity.Caller, m *wire.Message) (rule string, err error) {
	if m.Kind == wire.Response {
		return "", nil
	}
	uses, err := usesOf(m)
	if err != nil {
		return "", err
	}
	var verdict verdict
	for _, u := range uses {
		u.memory = memory
		if a.judge(caller, u, &verdict); verdict.refusal != nil {
			return verdict.rule, verdict.refusal
		}
	}
	if verdict.needed != nil {
		return verdict.rule, a.stepUp(caller, verdict.needed)
	}
	return verdict.rule, nil
}

// verdict gathers what the rules say of all that one request reaches.
type verdict struct {
	rule    string
	refusal error
	// needed holds the scopes of the rules for which the caller lacks one, so that
	// a single challenge can ask for them all.
	needed []string
}

// judge adds the decision on one use to v. A resource must pass under every
// reading of its URI.
func (a *Access) judge(caller *identity.Caller, u use, v *verdict) {
	first := a.decide(caller, u, nil, v)
	if wire.NameKey(u.method) != "uri" || v.refusal != nil {
		return
	}
	readings, err := readingsOf(u.name)
	if err != nil {
		v.rule, v.refusal = noRule, err
		return
	}
	for _, u.name = range readings[1:] {
		if a.decide(caller, u, first, v); v.refusal != nil {
			return
		}
	}
}

// decide applies the first rule that matches u, and returns it. spelled is the
// rule that matched a URI as it was sent, when u is another reading of it.
func (a *Access) decide(caller *identity.Caller, u use, spelled *rule, v *verdict) *rule {
	for _, r := range a.rules {
		fit, err := r.fit(u, r == spelled)
		if fit == never && err == nil {
			continue
		}
		lacking := !r.Deny && slices.ContainsFunc(r.Scopes, func(scope string) bool { return !a.auth.resource.grants(caller, scope) })
		// More scopes may bring more claims, so a call hears of them first.
		if err == nil && (!lacking || u.listing) {
			err = r.admit(caller, u)
		}
		if err != nil && fit == maybe {
			continue // another choice of what is still open may get past this rule
		}
		if err != nil || v.needed == nil {
			v.rule, v.refusal = r.Name, err
		}
		if lacking {
			v.needed = append(v.needed, r.Scopes...)
		}
		return r
	}
	if !u.optional {
		v.rule, v.refusal = noRule, wire.ReasonDenied.Refuse("no access rule allows this request (access)")
	}
	return nil
}

// stepUp also names the useful scopes that the caller has, because some clients
// ask for exactly what a challenge says and would lose the rest.
func (a *Access) stepUp(caller *identity.Caller, needed []string) error {
	slices.Sort(needed)
	needed = slices.Compact(needed)
	reason := wire.ReasonInsufficientScope
	if caller.IsAnonymous() && a.auth.takesTokens() {
		reason = wire.ReasonNoToken
	}
	refusal := reason.Refuse("this request needs a token with the scope %s (access[].scopes)", strings.Join(needed, " "))
	return a.auth.resource.askFor(slices.DeleteFunc(slices.Clone(a.scopes), func(scope string) bool {
		return !slices.Contains(needed, scope) && !a.auth.resource.grants(caller, scope)
	}), refusal)
}
