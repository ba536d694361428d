package upstream

import "net/http"

// Neutral returns a modern request whose answer other callers will rely on. It has r's credentials, and nothing
// that r's caller chose: the gateway's own _meta, and only the headers that give the gateway's address.
func (r *Request) Neutral(method string) *Request {
	base := Request{Modern: true, Header: http.Header{}, Caller: r.Caller, Endpoint: r.Endpoint, Probe: r.Probe, Limits: r.Limits}
	for _, name := range [...]string{"X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := r.Header[name]; values != nil {
			base.Header[name] = values
		}
	}
	return base.Derive(method, nil)
}

// Audience names those who may share what a server said in answer to r's own _meta and headers. It is
// empty for the machine's user and for callers who are not told apart.
func (r *Request) Audience() string {
	if r.Caller.IsAnonymous() || r.Caller.IsLocal() {
		return ""
	}
	return r.Caller.Owner()
}
