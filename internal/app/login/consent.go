package login

import (
	_ "embed" // for the page
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcp-gateway/internal/base/netguard"
)

const (
	consentCookie   = "consent"
	consentLifetime = 30 * 24 * time.Hour
	maxApprovals    = 20
)

//go:embed consent.html
var consentHTML string

type consentView struct {
	Name string
	// Publisher is the host of the client's document.
	Publisher  string
	Configured bool
	// Site is the redirect's host, or empty if it leads to a program on the person's computer.
	Site, RedirectURI string
	Resource          string
	Scopes            []string
	Provider          string
	ProviderScopes    []string

	Action, Request, Token string
}

func (s *Server) askConsent(w http.ResponseWriter, r *http.Request, req *request) {
	sealed := sealFor(s.opts.Keys, formLifetime, req, "request")
	view := consentView{
		Name: req.ClientName, Publisher: req.Publisher, Configured: req.Configured,
		RedirectURI: req.RedirectURI, Resource: req.Resource, Scopes: req.Scopes,
		Provider: hostOf(s.opts.Provider.Issuer), ProviderScopes: s.opts.Provider.Scopes,
		Action: s.opts.PublicURL + pathConsent, Request: sealed, Token: s.browsers.FormToken(w, r, "consent"),
	}
	if req.leadsToSite() {
		view.Site = req.redirect().Host
	}
	s.consentPage.Render(w, http.StatusOK, "Allow this application to act as you?", view)
}

func hostOf(address string) string {
	u, _ := url.Parse(address) // each caller's has been checked
	return u.Host
}

func (r *request) leadsToSite() bool {
	return r.redirect().Scheme == "https" && !netguard.IsLoopback(r.redirect().Hostname())
}

func (s *Server) consent(w http.ResponseWriter, r *http.Request) error {
	genuine := s.browsers.CheckForm(w, r, "consent")
	req, ok := openFresh[*request](s.opts.Keys, r.PostForm.Get("request"), "request")
	if !genuine || !ok {
		return refuse(codeAccessDenied, "this form has expired, or was not shown in this browser: start again from your application, with cookies on")
	}
	req.Trusted = true // the person has seen where it leads
	if r.PostForm.Get("decision") != "allow" {
		return toClient{refuse(codeAccessDenied, "the person did not allow the application"), req}
	}
	if req.Approval != "" {
		approvals := slices.DeleteFunc(s.approvals(r), func(a string) bool { return strings.HasPrefix(a, req.Approval) })
		approvals = append(approvals[max(0, len(approvals)+1-maxApprovals):], req.Approval+strconv.FormatInt(time.Now().UnixMicro(), 10))
		s.browsers.SetCookie(w, consentCookie, sealFor(s.opts.Keys, consentLifetime, approvals, consentCookie), consentLifetime)
	}
	return s.sendToProvider(w, r, &pending{Request: req})
}

// approvalOf is a digest of all that the consent page shows, by which consent is remembered. It is empty for a public client
// with a well-known id that redirects to the person's own computer, since any program there could use that id (RFC 8252, section 8.6).
func approvalOf(c *client, req *request) string {
	if c.source != registered && c.isPublic() && !req.leadsToSite() {
		return ""
	}
	return digest(strings.Join(append([]string{req.Client, withoutLoopbackPort(req.RedirectURI), req.Resource}, req.Scopes...), " "))
}

// approvedAt returns when this browser allowed a request, in Unix microseconds, or 0 if its cookie does not say.
func (s *Server) approvedAt(r *http.Request, req *request) (at int64, approved bool) {
	for _, approval := range s.approvals(r) {
		if when, found := strings.CutPrefix(approval, req.Approval); found && req.Approval != "" {
			at, _ = strconv.ParseInt(when, 10, 64)
			return at, true
		}
	}
	return 0, false
}

// approvals are each an approvalOf, followed by its time.
func (s *Server) approvals(r *http.Request) []string {
	approvals, _ := openFresh[[]string](s.opts.Keys, s.browsers.Cookie(r, consentCookie), consentCookie)
	return approvals
}
