package origin

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// IsPreflight reports whether r is a CORS preflight, which carries no token.
// Once Check has passed, its whole answer is 204.
func IsPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header["Origin"] != nil && r.Header["Access-Control-Request-Method"] != nil
}

// allowCORS allows no credentials: cookies are for the gateway's own pages alone.
func allowCORS(reply http.Header, r *http.Request) {
	reply.Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
	if !IsPreflight(r) {
		reply.Set("Access-Control-Expose-Headers", "Mcp-Session-Id, Mcp-Protocol-Version, WWW-Authenticate, Retry-After")
		return
	}
	reply.Set("Vary", "Origin, Access-Control-Request-Method, Access-Control-Request-Headers")
	reply.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	reply.Set("Access-Control-Max-Age", "600")
	// Tools choose their own Mcp-Param names, so no fixed list would do.
	var names []string
	for name := range strings.SplitSeq(strings.Join(r.Header["Access-Control-Request-Headers"], ","), ",") {
		if name = strings.TrimSpace(name); httpguts.ValidHeaderFieldName(name) {
			names = append(names, name)
		}
	}
	if names != nil {
		reply.Set("Access-Control-Allow-Headers", strings.Join(names, ", "))
	}
	if r.Header.Get("Access-Control-Request-Private-Network") == "true" {
		reply.Set("Access-Control-Allow-Private-Network", "true")
	}
}
