package config

import "mcp-gateway/auth"

// checkIssuerURL is for every address of an identity provider's.
func (l *loader) checkIssuerURL(at key, text string) {
	if l.checkURL(at, text) != nil && !auth.IsSecure(text) {
		l.report(at, "must be https, or http on loopback, since anyone on the way could otherwise forge or read tokens; for a private CA, set ca_file")
	}
}

// checkIntrospection allows one issuer that is asked about opaque tokens. Such a token does not say
// whose it is, so a second issuer's tokens would be shown to the first.
func (l *loader) checkIntrospection(at key, issuers []*Issuer) {
	first := ""
	for i, issuer := range issuers {
		switch {
		case issuer.Introspection == nil:
		case first == "":
			first = issuer.Issuer
		default:
			l.report(at.index(i).child("introspection"), "this issuer's opaque tokens would also be shown to %s: give each an endpoint with its own auth", first)
		}
	}
}
