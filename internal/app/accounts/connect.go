package accounts

import (
	"net/http"
	"strings"

	"mcp-gateway/internal/app/login/page"
	"mcp-gateway/internal/base/identity"
	"mcp-gateway/internal/base/seal"
	"mcp-gateway/internal/peer/vault"
)

// starter is who began a login. It travels in a cookie that opens only with that login's state,
// so no one can have another person's browser finish it, and take that person's account.
type starter struct {
	Issuer  string `json:"i"`
	Subject string `json:"s"`
}

// begin sends the browser to the upstream's authorization server.
func (p *Pages) begin(w http.ResponseWriter, r *http.Request, v *vault.Vault, person *identity.Caller) {
	address, state, err := v.Begin(r.Context(), person.Owner(), p.address(v)+"/callback")
	cookie := p.cookie(v)
	if err == nil {
		cookie.Value, err = seal.Seal(p.Keys, starter{person.Issuer, person.Subject}, "connecting", v.Name(), state)
	}
	if err != nil {
		p.fail(w, v, err)
		return
	}
	http.SetCookie(w, cookie)
	page.Redirect(w, address)
}

func (p *Pages) callback(w http.ResponseWriter, r *http.Request, v *vault.Vault) {
	query, cookie := r.URL.Query(), p.cookie(v)
	if sent, err := r.Cookie(cookie.Name); err == nil {
		cookie.Value = sent.Value
	}
	began, ok := seal.Open[starter](p.Keys, cookie.Value, "connecting", v.Name(), query.Get("state"))
	if !ok {
		page.Message(w, http.StatusForbidden, "Nothing was connected", "This login did not begin in this browser, or has expired. Begin again at "+p.PublicURL+Path+".")
		return
	}
	cookie.Value, cookie.MaxAge = "", -1
	http.SetCookie(w, cookie)
	person := identity.Caller{Issuer: began.Issuer, Subject: began.Subject}
	if err := v.Finish(r.Context(), person.Owner(), query); err != nil {
		p.fail(w, v, err)
		return
	}
	p.Log.Info("upstream connected", "upstream", v.Name(), "subject", person.Subject)
	page.Message(w, http.StatusOK, v.Name()+" is connected", "You can close this tab and return to your client. To disconnect, go to "+p.PublicURL+Path+".")
}

// cookie has the __Host- prefix where it can, which keeps a sibling domain from setting it.
func (p *Pages) cookie(v *vault.Vault) *http.Cookie {
	cookie := &http.Cookie{
		Name: "mcp-gateway-connecting-" + v.Name(), Path: "/", MaxAge: int(vault.PendingLifetime.Seconds()),
		Secure: strings.HasPrefix(p.PublicURL, "https:"), HttpOnly: true, SameSite: http.SameSiteLaxMode,
	}
	if cookie.Secure {
		cookie.Name = "__Host-" + cookie.Name
	}
	return cookie
}
