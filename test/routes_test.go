package test

import (
	"cmp"
	"fmt"
	"testing"

	"mcp-gateway/test/harness"
)

const doorRegions = `
upstreams: {us: {targets: [%q]}, eu: {targets: [%q]}}
endpoints:
  /other: {upstream: eu}
  /mcp:
    upstream: us
    routes:
      - {match: {name: sql, args: {db.pinned: "true"}}, upstream: us}
      - {match: {method: tools/call, name: sql, params: {Region: ["eu-*", uk]}}, upstream: eu}
      - {match: {params: {Tenant: "*"}}, upstream: eu}
      - {match: {method: "prompts/*"}, upstream: eu}
      - {match: {name: "file:///eu/*"}, upstream: eu}
`

// doorRouted serves doorRegions, with the EU server on a socket.
func doorRouted(t *testing.T, usOptions, euOptions harness.UpstreamOptions) (g *harness.Gateway, us, eu *harness.Upstream) {
	t.Helper()
	usOptions.Name, usOptions.Tools = "us", cmp.Or(usOptions.Tools, doorTools)
	euOptions.Name, euOptions.Tools, euOptions.Socket = "eu", cmp.Or(euOptions.Tools, doorTools), true
	us, eu = harness.NewUpstream(t, usOptions), harness.NewUpstream(t, euOptions)
	return harness.Serve(t, fmt.Sprintf(doorRegions, us.Target, eu.Target)), us, eu
}

func doorSQL(region string) *harness.Request {
	return harness.CallTool("sql", fmt.Sprintf(`{"region":%q}`, region)).With("Mcp-Param-Region", region)
}

func TestRoutesGoByMethodNameParamAndArgument(t *testing.T) {
	t.Parallel()
	g, _, _ := doorRouted(t, harness.UpstreamOptions{}, harness.UpstreamOptions{})
	for name, c := range map[string]struct {
		request *harness.Request
		want    string
	}{
		"param":                 {doorSQL("eu-west1"), "eu"},
		"second glob":           {doorSQL("uk"), "eu"},
		"base64 param":          {doorSQL("eu-é").With("Mcp-Param-Region", "=?base64?ZXUtw6k=?="), "eu"},
		"other param":           {doorSQL("us-east1"), "us"},
		"no param":              {harness.CallTool("sql", "{}"), "us"},
		"earlier route":         {doorSQL("uk").Set("true", "params", "arguments", "db", "pinned"), "us"},
		"other tool":            {harness.CallTool("echo", `{"region":"uk"}`).With("Mcp-Param-Region", "uk"), "us"},
		"header nothing names":  {harness.CallTool("sql", `{"tenant":"a"}`).With("Mcp-Param-Tenant", "a"), "us"},
		"method":                {harness.Modern("prompts/get", `{"name":"a"}`), "eu"},
		"* matches / in a name": {harness.Modern("resources/read", `{"uri":"file:///eu/a/b"}`), "eu"},
		"other name":            {harness.Modern("resources/read", `{"uri":"file:///us/eu/a"}`), "us"},
	} {
		if got := c.request.Send(t, g.MCP).Text(); got != c.want {
			t.Errorf("%s went to %s, want %s", name, got, c.want)
		}
	}
	for path, want := range map[string]string{"/mcp/": "us", "/other": "eu", "/other/": "eu"} {
		if got := doorEcho().Send(t, g.URL+path).Text(); got != want {
			t.Errorf("%s went to %s, want %s", path, got, want)
		}
	}
	for _, path := range []string{"/", "/us/mcp", "/mcp/more", "//mcp", "/other/../mcp"} {
		doorEcho().Send(t, g.URL+path).WantRefusal(404, "unknown_endpoint")
	}
}

func TestRouteRefusesAnArgumentThatItCannotRead(t *testing.T) {
	t.Parallel()
	g, us, eu := doorRouted(t, harness.UpstreamOptions{}, harness.UpstreamOptions{})
	for arguments, reason := range map[string]string{
		`{"db":{"pinned":[true]}}`: "invalid_params", `{"db":{"Pinned":true}}`: "ambiguous_keys",
		`{"region":["uk"]}`: "invalid_params", `{"region":"us","Region":"uk"}`: "ambiguous_keys",
	} {
		harness.Legacy("tools/call", harness.ToolParams("sql", arguments)).Send(t, g.MCP).WantInBand(reason)
	}
	doorWantUntouched(t, us, eu)
}

func TestParamRouteHoldsForLegacyClients(t *testing.T) {
	t.Parallel()
	g, us, _ := doorRouted(t, harness.UpstreamOptions{}, harness.UpstreamOptions{})
	session := harness.Initialize("{}").Open(t, g.MCP)
	if got := session.CallTool("sql", `{"region":"eu-west1"}`).With("Mcp-Param-Region", "us").Send(t, g.MCP).Text(); got != "eu" || len(us.Calls("tools/call")) > 0 {
		t.Errorf("a call for the EU went to %s", got)
	}
	if got := session.CallTool("sql", `{"region":"us"}`).With("Mcp-Param-Region", "eu-west1").Send(t, g.MCP).Text(); got != "us" {
		t.Errorf("a call for the US went to %s", got)
	}
}

func TestEachUpstreamGetsAnEndpointByDefault(t *testing.T) {
	t.Parallel()
	a, b := harness.NewUpstream(t, harness.UpstreamOptions{Name: "a"}), harness.NewUpstream(t, harness.UpstreamOptions{Name: "b"})
	g := harness.Serve(t, fmt.Sprintf("upstreams: {a: {targets: [%q]}, b: {targets: [%q]}}", a.Target, b.Target))
	if got := doorEcho().Send(t, g.URL+"/a/mcp").Text() + doorEcho().Send(t, g.URL+"/b/mcp").Text(); got != "ab" {
		t.Errorf("got %s", got)
	}
}
