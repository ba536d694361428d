package auth

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"mcp-gateway/internal/base/identity"
	"mcp-gateway/internal/base/match"
	"mcp-gateway/internal/wire"
)

// Rule is one access rule. Match alone picks it; Deny, Scopes and When then decide.
type Rule struct {
	// Name appears in the log and in refusals. The default is access[POSITION].
	Name   string
	Match  match.Match
	Deny   bool
	Scopes []string
	When   *Condition
}

// rule is a Rule with its patterns prepared for each way of reaching a name.
type rule struct {
	Rule
	// singled are the method patterns that cover no call, prompt or read.
	singled match.Globs
	// uris are the name patterns with their escapes and case evened out.
	uris match.Globs
	// readings are the name patterns under every reading, so that a rule which
	// spells out a query still covers its URIs once they have lost theirs.
	readings match.Globs
}

func newRule(r Rule, position int) *rule {
	r.Name = cmp.Or(r.Name, fmt.Sprintf("access[%d]", position))
	singled := slices.DeleteFunc(r.Match.Method.Patterns(), func(pattern string) bool {
		covers := match.NewGlobs([]string{pattern}).Match
		return covers(wire.MethodCallTool) || covers(wire.MethodGetPrompt) || covers(wire.MethodReadResource)
	})
	var uris, readings []string
	for _, pattern := range r.Match.Name.Patterns() {
		uris = append(uris, pattern, unescape(pattern), plainAuthority(unescape(pattern)))
		for _, covered := range [...]string{pattern, strings.TrimSuffix(pattern, "/*")} {
			all, _ := readingsOf(covered) // what has none matches no URI that is admitted
			readings = append(readings, all...)
		}
	}
	return &rule{r, match.NewGlobs(singled), match.NewGlobs(slices.Compact(uris)), match.NewGlobs(readings)}
}

// fit is whether a rule matches a use, part of which may be open.
type fit uint8

const (
	never fit = iota
	maybe
	surely
)

// fit takes the wider patterns when u is a reading of a URI that r has matched.
func (r *rule) fit(u use, reread bool) (fit, error) {
	if u.optional && !r.singled.Match(u.method) || r.Match.Method != nil && !r.Match.Method.Match(u.method) {
		return never, nil
	}
	fit := r.fitName(u, reread)
	if fit == never || !r.Match.ReadsArguments() {
		return fit, nil
	}
	if u.openArgs {
		return maybe, nil
	}
	arguments, decoded := match.Match{Args: r.Match.Args}, wire.Lease{Budget: u.memory}
	defer decoded.Release()
	if holds, err := arguments.Holds(&match.Call{Args: u.args, Lease: &decoded}); !holds {
		return never, err
	}
	return fit, nil
}

func (r *rule) fitName(u use, reread bool) fit {
	key, names := wire.NameKey(u.method), r.Match.Name
	if key == "uri" {
		names = r.uris
	}
	switch {
	case names == nil, key != "" && names.Match(u.name), reread && r.readings.Match(u.name):
		return surely
	case u.openName && slices.ContainsFunc(names.Patterns(), func(pattern string) bool { return overlap(pattern, u.name) }):
		return maybe
	}
	return never
}

// overlap reports whether some text matches both globs. Where each has a star,
// the stars can take up one another's middles, and only the ends have to agree.
func overlap(a, b string) bool {
	as, bs := strings.Split(a, "*"), strings.Split(b, "*")
	if len(as) == 1 || len(bs) == 1 {
		return match.NewGlobs([]string{a}).Match(b) || match.NewGlobs([]string{b}).Match(a)
	}
	aEnd, bEnd := as[len(as)-1], bs[len(bs)-1]
	return (strings.HasPrefix(as[0], bs[0]) || strings.HasPrefix(bs[0], as[0])) &&
		(strings.HasSuffix(aEnd, bEnd) || strings.HasSuffix(bEnd, aEnd))
}

// admit applies everything but the scopes.
func (r *rule) admit(caller *identity.Caller, u use) error {
	if r.Deny {
		return wire.ReasonDenied.Refuse("the access rule %s denies this request", r.Name)
	}
	if r.When == nil {
		return nil
	}
	switch holds, err := r.When.holds(caller, u); {
	case wire.HasReason(err, wire.ReasonAmbiguousKeys), wire.HasReason(err, wire.ReasonOverloaded):
		return err
	case err != nil:
		// The error may quote an argument, which must stay out of the log.
		return wire.ReasonDenied.Refuse("the condition of the access rule %s could not be evaluated (when)", r.Name).WithDetail(err.Error())
	case !holds:
		return wire.ReasonDenied.Refuse("the condition of the access rule %s is not met (when)", r.Name)
	}
	return nil
}
