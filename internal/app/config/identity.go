package config

import (
	"maps"
	"slices"
	"strings"
)

// checkIdentitiesApart refuses to tell a server only the subject, where callers from two sources could have the same one.
func (l *loader) checkIdentitiesApart() {
	c, sources := &l.config, map[string][]string{}
	for _, e := range c.Endpoints {
		for name := range c.servedBy(e) {
			sources[name] = append(sources[name], e.Auth.Sources()...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		told := slices.Collect(maps.Values(c.Upstreams[name].IdentityHeaders))
		from := slices.Compact(slices.Sorted(slices.Values(sources[name])))
		if len(from) > 1 && slices.Contains(told, "subject") && !slices.Contains(told, "issuer") && !slices.Contains(told, "claims.iss") {
			l.report(key("upstreams").child(name).child("identity_headers"), "names only the subject, but %s can each give the same one. "+
				"Add a header for the issuer, such as X-Issuer: issuer, and have the server go by both", strings.Join(from, " and "))
		}
	}
}
