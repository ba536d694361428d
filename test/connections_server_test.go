package test

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

// accountServer is an MCP server that is its own OAuth resource. Its tool whoami names the
// account of the token, and its tool erase needs the scope write. A refresh token works once.
type accountServer struct {
	URL, Target string
	MCP         *harness.Upstream
	handler     http.Handler

	mu sync.Mutex
	accountState
	issued map[string]accountGrant // by code, access token or refresh token
}

// accountState is what a test sets, or counts.
type accountState struct {
	// Account is who logs in next.
	Account string
	// Lifetime is the expires_in of the next token.
	Lifetime       int
	TokensDown     bool
	RefuseEveryone bool
	// Serve, if set, gets the admitted requests in place of MCP.
	Serve http.Handler

	Registrations, Exchanges, Refreshes int
	Clients                             []string
}

type accountGrant struct{ kind, account, scope, client, challenge string }

func newAccountServer(t *testing.T, era string) *accountServer {
	s := &accountServer{issued: map[string]accountGrant{}, accountState: accountState{Account: "someone", Lifetime: 3600}}
	s.MCP = harness.NewUpstream(t, harness.UpstreamOptions{Era: era, On: map[string]func(*harness.Call){
		"tools/list": func(c *harness.Call) {
			c.Answer(fmt.Sprintf(`{"resultType":"complete","ttlMs":600000,"cacheScope":"public","tools":[`+
				`{"name":"whoami","description":%q,"inputSchema":{"type":"object"}},{"name":"erase","inputSchema":{"type":"object"}}]}`, c.HTTP.Header.Get("Account")))
		},
		"tools/call": func(c *harness.Call) { c.AnswerText(c.HTTP.Header.Get("Account")) },
	}})
	behind, _ := url.Parse(strings.TrimSuffix(s.MCP.Target, "/mcp"))
	relay := httputil.NewSingleHostReverseProxy(behind)
	relay.ErrorHandler = func(http.ResponseWriter, *http.Request, error) {}
	mux := http.NewServeMux()
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		if s.admit(w, r) {
			cmp.Or[http.Handler](s.with(nil).Serve, relay).ServeHTTP(w, r)
		}
	})
	mux.HandleFunc("/resource", func(w http.ResponseWriter, _ *http.Request) {
		accountJSON(w, http.StatusOK, map[string]any{"resource": s.Target, "authorization_servers": []string{s.URL}})
	})
	mux.HandleFunc("/.well-known/oauth-authorization-server", func(w http.ResponseWriter, _ *http.Request) {
		accountJSON(w, http.StatusOK, map[string]any{
			"issuer": s.URL, "authorization_endpoint": s.URL + "/authorize", "token_endpoint": s.URL + "/token", "registration_endpoint": s.URL + "/register",
			"response_types_supported": []string{"code"}, "code_challenge_methods_supported": []string{"S256"}, "client_id_metadata_document_supported": true,
			"token_endpoint_auth_methods_supported": []string{"none", "client_secret_post"},
		})
	})
	mux.HandleFunc("POST /register", func(w http.ResponseWriter, _ *http.Request) {
		s.with(func(state *accountState) { state.Registrations++ })
		accountJSON(w, http.StatusCreated, map[string]any{"client_id": rand.Text(), "token_endpoint_auth_method": "none"})
	})
	mux.HandleFunc("GET /authorize", s.authorize)
	mux.HandleFunc("POST /token", s.token)
	server := httptest.NewServer(mux)
	t.Cleanup(func() { _ = server.Config.Close() })
	s.URL, s.Target, s.handler = server.URL, server.URL+"/mcp", mux
	return s
}

// with changes the state, if change is not nil, and returns it.
func (s *accountServer) with(change func(*accountState)) accountState {
	s.mu.Lock()
	defer s.mu.Unlock()
	if change != nil {
		change(&s.accountState)
	}
	return s.accountState
}

// forget ends all tokens of the kinds, which are access and refresh.
func (s *accountServer) forget(kinds ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for token, grant := range s.issued {
		if slices.Contains(kinds, grant.kind) {
			delete(s.issued, token)
		}
	}
}

func (s *accountServer) admit(w http.ResponseWriter, r *http.Request) bool {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	s.mu.Lock()
	defer s.mu.Unlock()
	switch grant := s.issued[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]; {
	case grant.kind != "access" || s.RefuseEveryone:
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer resource_metadata="%s/resource", scope="read"`, s.URL))
		w.WriteHeader(http.StatusUnauthorized)
	case wire.Read(body).Name == "erase" && !slices.Contains(strings.Fields(grant.scope), "write"):
		w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope", scope="write"`)
		w.WriteHeader(http.StatusForbidden)
	default:
		r.Header.Set("Account", grant.account)
		return true
	}
	return false
}

func (s *accountServer) authorize(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	asked, code := r.URL.Query(), rand.Text()
	s.Clients = append(s.Clients, asked.Get("client_id"))
	s.issued[code] = accountGrant{"code", s.Account, asked.Get("scope"), asked.Get("client_id"), asked.Get("code_challenge")}
	http.Redirect(w, r, asked.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": {asked.Get("state")}}.Encode(), http.StatusFound)
}

func (s *accountServer) token(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.TokensDown {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	shown := r.FormValue("code") + r.FormValue("refresh_token")
	grant := s.issued[shown]
	delete(s.issued, shown)
	valid := grant.kind == "refresh"
	if r.FormValue("grant_type") == "refresh_token" {
		s.Refreshes++
	} else {
		s.Exchanges++
		valid = grant.kind == "code" && grant.challenge == oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier"))
	}
	if !valid || grant.client != r.FormValue("client_id") {
		accountJSON(w, http.StatusBadRequest, map[string]any{"error": "invalid_grant"})
		return
	}
	answer := map[string]any{"token_type": "Bearer", "expires_in": s.Lifetime, "scope": grant.scope}
	for _, grant.kind = range []string{"access", "refresh"} {
		token := "secret-" + rand.Text()
		s.issued[token], answer[grant.kind+"_token"] = grant, token
	}
	accountJSON(w, http.StatusOK, answer)
}

func accountJSON(w http.ResponseWriter, status int, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
