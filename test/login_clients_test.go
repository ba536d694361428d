package test

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"mcp-gateway/test/authtest"
	"mcp-gateway/test/harness"
)

func TestRegistrationTakesWhatRealClientsSend(t *testing.T) {
	t.Parallel()
	s := newLoginSite(t, loginSetup{})
	for _, c := range []struct{ declared, more, used string }{
		{"http://localhost" + loginReturn, "", "http://localhost:51234" + loginReturn},
		{"http://localhost:3118" + loginReturn, `,"client_uri":null`, "http://localhost:51234" + loginReturn},
		{"http://[::1]:1" + loginReturn, "", "http://[::1]:2" + loginReturn},
		{"cursor://anysphere.cursor-mcp" + loginReturn, `,"application_type":"web"`, ""},
		{"https://app.example.com" + loginReturn + "?a=b", `,"grant_types":["authorization_code","urn:ietf:params:oauth:grant-type:device_code"]`, ""},
	} {
		client := s.register(fmt.Sprintf(`{"redirect_uris":[%q]%s}`, c.declared, c.more))
		if c.used == "" {
			c.used = c.declared
		}
		s.call(s.attemptAs(client.Get("client_id").Str()).with("redirect_uri", c.used).logIn("alice"), "echo").WantAdmitted()
		if strings.Contains(string(client), "device_code") || client.Get("client_secret") != nil {
			t.Errorf("got %s", client)
		}
	}
	many := strings.Repeat(`"https://app.example.com/a/rather/long/path",`, 100)
	for _, uris := range []string{``, `"http://example.com/cb"`, `"javascript://a/%0aalert(1)"`, `"https://a.example/#b"`, `"/cb"`,
		`"x-safari-https://a.example/cb"`, `"googlechromes://a.example/cb"`, many + `"https://a.example"`} {
		if status, answer := s.post("/oauth/register", "application/json", `{"redirect_uris":[`+uris+`]}`); status != 400 || answer.Get("error").Str() != "invalid_redirect_uri" {
			t.Errorf("%.40s gave %d: %s", uris, status, answer)
		}
	}
}

func TestAClientWithASecretMustSendIt(t *testing.T) {
	t.Parallel()
	s := newLoginSite(t, loginSetup{login: `clients: [{client_id: web, client_secret: "a+b %", redirect_uris: ["http://127.0.0.1` + loginReturn + `"]}]`})
	registered := s.register(`{"token_endpoint_auth_method":"client_secret_post","redirect_uris":["` + loginRedirect + `"]}`)
	for id, secret := range map[string]string{"web": "a+b %", registered.Get("client_id").Str(): registered.Get("client_secret").Str()} {
		a := s.attemptAs(id)
		form := a.codeForm(a.answer("alice").Get("code"))
		s.wantNoTokens(form, http.StatusUnauthorized, "invalid_client")
		s.wantNoTokens(withLoginParam(form, "client_secret", "wrong"), http.StatusUnauthorized, "invalid_client")
		form = a.refreshForm(s.wantTokens(withLoginParam(form, "client_secret", secret)))
		s.wantNoTokens(form, http.StatusUnauthorized, "invalid_client")

		form.Del("client_id")
		basic := &http.Request{Header: http.Header{}}
		basic.SetBasicAuth(id, url.QueryEscape(secret))
		harness.Post(form.Encode()).With("Content-Type", "application/x-www-form-urlencoded").With("Authorization", basic.Header.Get("Authorization")).
			Send(t, s.URL+"/oauth/token").WantStatus(http.StatusOK)
	}
}

func TestABrowserClientOnAnAllowedOriginReachesTheLoginEndpoints(t *testing.T) {
	t.Parallel()
	const app = "https://app.example.com"
	s := newLoginSite(t, loginSetup{top: "origin: {allow: ['" + app + "']}"})
	for _, path := range []string{"/.well-known/oauth-authorization-server", "/oauth/register", "/oauth/token", "/oauth/revoke"} {
		preflight := &harness.Request{Verb: http.MethodOptions, Header: http.Header{"Origin": {app}, "Access-Control-Request-Method": {"POST"}}}
		for _, reply := range []*harness.Response{preflight.Send(t, s.URL+path).WantStatus(204), harness.Post("{}").With("Origin", app).Send(t, s.URL+path)} {
			if reply.Header.Get("Access-Control-Allow-Origin") != app || reply.Header.Get("Access-Control-Allow-Credentials") != "" {
				t.Errorf("%s: %v", path, reply.Header)
			}
		}
	}
}

// documentHost serves clients' documents on loopback. A query adds members to a document.
type documentHost struct {
	*httptest.Server
	setup        loginSetup
	key          authtest.Key
	hits, status atomic.Int32
}

func newDocumentHost(t *testing.T, addresses string) *documentHost {
	certificate := harness.NewCertificate(t, "documents")
	h := &documentHost{key: authtest.NewKey(t, "client"), setup: loginSetup{
		login: "client_documents: {ca_file: ca.pem, addresses: [" + addresses + "]}", files: map[string]string{"ca.pem": certificate.CertPEM},
	}}
	h.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.hits.Add(1)
		document := authtest.Claims{"client_id": h.URL + r.RequestURI, "client_name": "Documented", "redirect_uris": []string{"http://127.0.0.1" + loginReturn}}
		for name, values := range r.URL.Query() {
			document[name] = values[0]
		}
		switch r.URL.Path {
		case "/moved":
			w.Header().Set("Location", "/client")
			w.WriteHeader(http.StatusFound)
		case "/large":
			document["padding"] = strings.Repeat("x", 1<<20)
		case "/uncached":
			w.Header().Set("Cache-Control", "no-store")
		case "/keys":
			document = authtest.Claims{"keys": []any{h.key.Public()}}
		}
		if status := h.status.Load(); status != 0 {
			w.WriteHeader(int(status))
		}
		_ = json.NewEncoder(w).Encode(document)
	}))
	h.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.Pair}}
	h.StartTLS()
	t.Cleanup(h.Close)
	return h
}

func TestAClientsDocumentIsCachedAndOutlastsItsHost(t *testing.T) {
	t.Parallel()
	h := newDocumentHost(t, "127.0.0.1")
	s := newLoginSite(t, h.setup)
	a, b := s.attemptAs(h.URL+"/client"), s.browser("alice")
	for range 2 { // any local program could use this id, so its consent is not remembered
		page := b.Open(a.url())
		if !strings.Contains(page.Body, "Published by "+h.Listener.Addr().String()) {
			t.Errorf("the page is %s", page.Body)
		}
		s.call(s.wantTokens(a.codeForm(a.read(b.Press(page, "allow")).Get("code"))), "echo").WantAdmitted()
	}
	if got := h.hits.Load(); got != 1 {
		t.Errorf("the document was fetched %d times", got)
	}

	outlasting, withdrawn := s.attemptAs(h.URL+"/uncached?a=1"), s.attemptAs(h.URL+"/uncached?a=2")
	outlasting.logIn("alice")
	withdrawn.logIn("alice")
	h.status.Store(http.StatusBadGateway)
	s.wantTokens(outlasting.refreshForm(outlasting.logIn("alice")))
	h.status.Store(http.StatusNotFound)
	s.wantStoppedAtGateway(b.Open(withdrawn.url()))
}

func TestFetchingAClientsDocumentIsGuarded(t *testing.T) {
	t.Parallel()
	h := newDocumentHost(t, "")
	s := newLoginSite(t, h.setup)
	for _, id := range []string{h.URL + "/client", strings.Replace(h.URL, "127.0.0.1", "localhost", 1) + "/client"} {
		if page := s.browser("alice").Open(s.attemptAs(id).url()); !strings.Contains(page.Body, "not at a public address") || h.hits.Load() != 0 {
			t.Errorf("%s was fetched, or the page is %s", id, page.Body)
		}
	}

	h = newDocumentHost(t, "127.0.0.0/8")
	s = newLoginSite(t, loginSetup{login: strings.Replace(h.setup.login, "{", "{enabled: false, ", 1), files: h.setup.files})
	s.wantStoppedAtGateway(s.browser("alice").Open(s.attemptAs(h.URL + "/client").url()))
	if metadata := s.browser("").Open(s.URL + "/.well-known/oauth-authorization-server").Body; !strings.Contains(metadata, `document_supported":false`) || h.hits.Load() != 0 {
		t.Errorf("with documents off, one was fetched, or the metadata is %s", metadata)
	}

	s = newLoginSite(t, h.setup)
	for path, want := range map[string]string{
		"/moved": "no redirect is followed", "/large": "document", "/": "needs a path", "/a/../client": "dot segment",
		"/client?client_id=other": "not its own URL", "/client?client_name=": "lacks client_name",
		"/client?token_endpoint_auth_method=client_secret_post": "other than none",
	} {
		if page := s.browser("alice").Open(s.attemptAs(h.URL + path).url()); page.Status < 400 || !strings.Contains(page.Body, want) {
			t.Errorf("%s gave %d: %s", path, page.Status, page.Body)
		}
	}
	harness.Eventually(t, "fetches to be limited", func() bool {
		pages := make(chan int, 30)
		for range cap(pages) {
			go func() {
				status, _ := s.postForm("/oauth/token", url.Values{"grant_type": {"refresh_token"}, "client_id": {h.URL + "/client?n=" + s.attemptAs("").verifier}})
				pages <- status
			}()
		}
		limited := false
		for range cap(pages) {
			limited = <-pages == http.StatusServiceUnavailable || limited
		}
		return limited
	})
}

func TestAClientWhoseDocumentDeclaresAKeyMustSignWithIt(t *testing.T) {
	t.Parallel()
	h := newDocumentHost(t, "127.0.0.1")
	s := newLoginSite(t, h.setup)
	id := h.URL + "/client?token_endpoint_auth_method=private_key_jwt&jwks_uri=" + url.QueryEscape(h.URL+"/keys")
	a := s.attemptAs(id)
	form := a.codeForm(a.answer("alice").Get("code"))
	s.wantNoTokens(form, http.StatusUnauthorized, "invalid_client")
	signed := func(key authtest.Key, change authtest.Claims) url.Values {
		claims := authtest.Claims{"iss": id, "sub": id, "aud": s.URL + "/oauth/token"}
		maps.Copy(claims, change)
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		return withLoginParam(form, "client_assertion", s.provider.SignWith(key, claims))
	}
	s.wantNoTokens(signed(authtest.NewKey(t, "client"), nil), http.StatusUnauthorized, "invalid_client")
	for _, change := range []authtest.Claims{{"aud": "https://example.com"}, {"iss": "other"}, {"exp": nil}, {"exp": 1}, {"exp": int64(1) << 33}} {
		s.wantNoTokens(signed(h.key, change), http.StatusUnauthorized, "invalid_client")
	}
	tokens := s.wantTokens(signed(h.key, authtest.Claims{"jti": "first"}))
	s.call(tokens, "echo").WantAdmitted()

	// A used assertion serves no other request, not even for another person's login.
	used := form.Get("client_assertion")
	for _, form = range []url.Values{a.refreshForm(tokens), a.codeForm(a.answer("bob").Get("code"))} {
		s.wantNoTokens(withLoginParam(signed(h.key, nil), "client_assertion", used), http.StatusUnauthorized, "invalid_client")
		s.wantTokens(signed(h.key, authtest.Claims{"jti": form.Get("grant_type")}))
	}
}

func TestConnectLogsInAtAGateway(t *testing.T) {
	t.Parallel()
	s := newLoginSite(t, loginSetup{})
	cmd := harness.Command(t, harness.Options{Args: []string{"connect", s.MCP}, Env: []string{"BROWSER=" + filepath.Join(s.Dir, "none"), "MCP_GATEWAY_TOKEN="}})
	in, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	p, b := &connectProcess{Process: harness.Launch(t, cmd), t: t, in: in}, s.browser("alice")
	b.Press(b.Open(p.call().nextURL()), "allow")
	p.want("reached")
}
