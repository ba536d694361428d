package wire

import "testing"

func TestAMembersNameGoesIntoAURI(t *testing.T) {
	for uri, want := range map[string]string{
		"db://schema":                "db://mcp-gateway.sql/schema",
		"skill://refunds/SKILL.md":   "skill://mcp-gateway.sql/refunds/SKILL.md",
		"db://mcp-gateway.hr/schema": "db://mcp-gateway.sql/mcp-gateway.hr/schema",
		"file:///{+path}":            "via://mcp-gateway.sql/file:///{+path}",
		"HTTPS://example.com/a":      "via://mcp-gateway.sql/HTTPS://example.com/a",
		"{scheme}://a":               "via://mcp-gateway.sql/{scheme}://a",
	} {
		if got := MemberURI(uri, "sql"); got != want {
			t.Errorf("%s became %s, want %s", uri, got, want)
		}
	}
	if member, _ := CutMemberURI("https://example.com/?next=db://mcp-gateway.sql/schema"); member != "" {
		t.Errorf("a URI in a query names the member %s", member)
	}
}

func FuzzMemberURI(f *testing.F) {
	for _, uri := range []string{"", "db://", "db://a", "via://a", "note:a", "a://mcp-gateway.b/c", "://x"} {
		f.Add(uri)
	}
	f.Fuzz(func(t *testing.T, uri string) {
		if member, own := CutMemberURI(MemberURI(uri, "a.b")); member != "a.b" || own != uri {
			t.Errorf("%q came back as %q of %q", uri, own, member)
		}
	})
}
