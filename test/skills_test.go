package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

const skillFiles = "skill://payroll/SKILL.md skill://team/SKILL.md skill://team/pay/SKILL.md skill://team/pay/rates.md skill://team/notes/a.md"

func TestADeniedSkillIsNotShown(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		g := harness.Serve(t, annAndBob+fmt.Sprintf(`
upstreams: {hr: %q, other: %q, all: {merge: [other, hr]}}
endpoints:
  /alone: {upstream: hr, access: &rules [{match: {subject: bob, name: ["skill://payroll*", "skill://team/pay/*"]}, action: deny}, {action: allow}]}
  /merged: {upstream: all, access: *rules}
  /listed: {upstream: all, access: [{match: {name: "skill://team/*"}, action: allow}]}
`, resourceServer(t, "hr", offering{files: skillFiles}).Target, resourceServer(t, "other", offering{}).Target))
		wantIn := func(a asker, method, uri, want string) {
			t.Helper()
			answer := a.ask(method, uriParams(uri))
			if got := strings.Join(valuesOf(answer.Result.Get("skill").Or(answer.Result).Get("resources"), "uri"), " "); got != want {
				t.Errorf("%s %s gave %s, want %s", method, uri, answer.Raw, want)
			}
		}
		for _, url := range []string{g.URL + "/alone", g.URL + "/merged"} {
			ann, bob := asker{t, url, connect(url, tokenOfAnn)}, asker{t, url, connect(url, tokenOfBob)}
			if got := ann.list(wire.MethodListSkills); len(got) != 3 {
				t.Errorf("ann has the skills %q", got)
			}
			wantIn(ann, wire.MethodGetSkill, "skill://payroll/SKILL.md", "skill://payroll/SKILL.md")
			wantIn(ann, wire.MethodReadDirectory, "skill://team", "skill://team/SKILL.md skill://team/pay skill://team/notes")
			ann.wantRead("skill://team/pay/rates.md", "hr has skill://team/pay/rates.md")

			bob.wantList(wire.MethodListSkills, "skill://team/SKILL.md")
			if list := bob.ask(wire.MethodListSkills, "").Result; strings.Contains(string(list), "pay") || list.Get("cacheScope").Str() != "private" {
				t.Errorf("bob's list is %s", list)
			}
			wantIn(bob, wire.MethodGetSkill, "skill://team/SKILL.md", "skill://team/SKILL.md skill://team/notes/a.md")
			wantIn(bob, wire.MethodReadDirectory, "skill://team", "skill://team/SKILL.md skill://team/notes")
			// The server ignores case in the last.
			for _, uri := range []string{"skill://payroll/SKILL.md", "skill://%70ayroll/SKILL.md", "skill://team/PAY/SKILL.md"} {
				bob.want(wire.MethodGetSkill, uriParams(uri), "access_denied")
			}
			for _, uri := range []string{"skill://payroll", "skill://team/pay"} {
				bob.want(wire.MethodReadDirectory, uriParams(uri), "access_denied")
			}
			bob.want(wire.MethodGetSkill, `{"uri":"skill://team/SKILL.md","URI":"skill://payroll/SKILL.md"}`, "ambiguous_keys")
		}

		ann := asker{t, g.URL + "/listed", connect(g.URL+"/listed", tokenOfAnn)}
		ann.wantList(wire.MethodListSkills, "skill://team/SKILL.md skill://team/pay/SKILL.md")
		wantIn(ann, wire.MethodReadDirectory, "skill://team", "skill://team/SKILL.md skill://team/pay skill://team/notes")
	})
}

func TestTwoMembersSkillsOfOneNameStayApart(t *testing.T) {
	t.Parallel()
	same := offering{files: "skill://refunds/SKILL.md skill://refunds/mail.md"}
	g := harness.Serve(t, mergeConfig("", "a", resourceServer(t, "a", same).Target, "b", resourceServer(t, "b", same).Target))
	client := asker{t, g.MCP, harness.Modern}
	listed := slices.Collect(client.ask(wire.MethodListSkills, "").Result.Get("skills").Elements())
	if len(listed) != 2 {
		t.Fatalf("the skills are %s", listed)
	}
	for i, member := range []string{"a", "b"} {
		root := "skill://mcp-gateway." + member + "/refunds"
		want := []string{root + "/SKILL.md", root + "/mail.md"}
		got := client.ask(wire.MethodGetSkill, uriParams(want[0])).Result.Get("skill")
		for _, entry := range []wire.Value{listed[i], got, client.ask(wire.MethodReadDirectory, uriParams(root)).Result} {
			if !slices.Equal(valuesOf(entry.Get("resources"), "uri"), want) {
				t.Errorf("got %s, want the files %q", entry, want)
			}
		}
		client.wantRead(want[1], member+" has skill://refunds/mail.md")
	}
	client.want(wire.MethodGetSkill, uriParams("skill://refunds/SKILL.md"), "ambiguous_name")
}

func TestAMergeDeclaresOnlyWhatItServes(t *testing.T) {
	t.Parallel()
	const skills = `"io.modelcontextprotocol/skills"`
	odd := offering{capabilities: `"resources":{},"experimental":{"x":{}},"shell":{},"extensions":{"com.example/shell":{},` + skills + `:{"later":true}}`}
	g := harness.Serve(t, fmt.Sprintf(`
upstreams: {hr: %q, odd: %q, plain: %q, all: {merge: [hr, odd]}, some: {merge: [hr, plain]}}
endpoints: {/all: all, /some: some}
`, resourceServer(t, "hr", offering{files: skillFiles}).Target, resourceServer(t, "odd", odd).Target, resourceServer(t, "plain", offering{}).Target))
	for path, want := range map[string]string{"/all": "{}", "/some": `{"directoryRead":true}`} {
		got := harness.Modern(wire.MethodDiscover, "").Send(t, g.URL+path).Result().Get("capabilities").WithoutKeys("tools", "prompts", "resources", "completions")
		if string(got) != `{"extensions":{`+skills+":"+want+"}}" {
			t.Errorf("%s declares %s", path, got)
		}
	}
}
