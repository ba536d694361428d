package test

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

// Two static tokens, and the line of config that has them.
const (
	tokenOfAnn, tokenOfBob = "the-token-of-ann-0123456789", "the-token-of-bob-0123456789"
	annAndBob              = "auth: {tokens: [{subject: ann, token: " + tokenOfAnn + "}, {subject: bob, token: " + tokenOfBob + "}]}\n"
)

// offering is what a resourceServer lists. Each field holds words with spaces between.
type offering struct {
	resources, templates string
	// files are those of its skills, which it then declares.
	files string
	// page is the app of its tool.
	page string
	// capabilities replaces the usual ones.
	capabilities string
}

// resourceServer answers any read with its name and the URI, and reports an update of whatever is subscribed to.
// Its tool echo and its prompt brief link to and embed the argument uri or, without one, report://NAME.
func resourceServer(t *testing.T, name string, o offering) *harness.Upstream {
	complete := func(c *harness.Call, format string, args ...any) {
		c.Answer(`{"resultType":"complete","ttlMs":0,"cacheScope":"public",` + fmt.Sprintf(format, args...) + "}")
	}
	objects := func(key string, values []string) wire.Value {
		var items []wire.Value
		for _, value := range values {
			items = append(items, wire.Object{"name": wire.String("item"), key: wire.String(value)}.Value())
		}
		return wire.Array(items...)
	}
	files := strings.Fields(o.files)
	within := func(directory string) []string {
		return slices.DeleteFunc(slices.Clone(files), func(file string) bool { return !strings.HasPrefix(file, directory+"/") })
	}
	skill := func(uri string) wire.Value {
		return wire.Object{"uri": wire.String(uri), "resources": objects("uri", within(strings.TrimSuffix(uri, "/SKILL.md")))}.Value()
	}
	link := func(c *harness.Call) wire.Value {
		return wire.String(cmp.Or(c.Args.Get("uri").Str(), "report://"+name))
	}
	capabilities := `"tools":{},"prompts":{},"completions":{},"resources":{"subscribe":true}`
	if files != nil {
		capabilities += `,"extensions":{"io.modelcontextprotocol/skills":{"directoryRead":true}}`
	}
	tool := wire.Value(`{"name":"echo","description":"Echoes.","inputSchema":{"type":"object"}}`)
	if o.page != "" {
		tool = tool.With(wire.String(o.page), "_meta", "ui", "resourceUri")
	}
	return harness.NewUpstream(t, harness.UpstreamOptions{Era: "modern", Tools: string(wire.Array(tool)), On: mergeHandlers{
		wire.MethodDiscover: func(c *harness.Call) {
			complete(c, `"supportedVersions":[%q],"capabilities":{%s}`, wire.ModernVersion, cmp.Or(o.capabilities, capabilities))
		},
		wire.MethodListPrompts:   func(c *harness.Call) { complete(c, `"prompts":[{"name":"brief"}]`) },
		wire.MethodListResources: func(c *harness.Call) { complete(c, `"resources":%s`, objects("uri", strings.Fields(o.resources))) },
		wire.MethodListTemplates: func(c *harness.Call) {
			complete(c, `"resourceTemplates":%s`, objects("uriTemplate", strings.Fields(o.templates)))
		},
		wire.MethodCallTool: func(c *harness.Call) {
			if c.Args.Get("later").IsTrue() {
				c.Answer(`{"resultType":"task","taskId":"1","status":"working"}`)
				return
			}
			complete(c, `"content":[{"type":"text","text":%q},{"type":"resource_link","name":"it","uri":%s},{"type":"resource","resource":{"uri":%[2]s,"text":""}}]`, name, link(c))
		},
		wire.MethodGetTask: func(c *harness.Call) {
			complete(c, `"taskId":"1","status":"completed","result":{"content":[{"type":"resource_link","name":"it","uri":%s}]}`, link(c))
		},
		wire.MethodGetPrompt: func(c *harness.Call) {
			complete(c, `"messages":[{"role":"user","content":{"type":"resource_link","name":"it","uri":%s}}]`, link(c))
		},
		wire.MethodReadResource: func(c *harness.Call) { complete(c, `"contents":[{"uri":%q,"text":"%s has %[1]s"}]`, c.Name, name) },
		wire.MethodComplete:     func(c *harness.Call) { complete(c, `"completion":{"values":[%q]}`, name) },
		wire.MethodListen: func(c *harness.Call) {
			filter := wire.FilterOf(c.Message)
			c.Emit(string(filter.Acknowledgement(c.ID).Raw))
			wire.Filter{Resources: filter.Resources}.Announce(func(m *wire.Message) { c.Emit(string(m.ForSubscription(c.ID).Raw)) })
			<-c.Gone()
		},
		wire.MethodListSkills: func(c *harness.Call) {
			var skills []wire.Value
			for _, file := range files {
				if path.Base(file) == "SKILL.md" {
					skills = append(skills, skill(file))
				}
			}
			complete(c, `"skills":%s`, wire.Array(skills...))
		},
		wire.MethodGetSkill: func(c *harness.Call) {
			complete(c, `"skill":%s`, skill(strings.ToLower(c.Name[:len(c.Name)-8])+"SKILL.md"))
		},
		wire.MethodReadDirectory: func(c *harness.Call) {
			var children []wire.Value
			for _, file := range within(c.Name) {
				child, _, isDirectory := strings.Cut(strings.TrimPrefix(file, c.Name+"/"), "/")
				entry := wire.Object{"name": wire.String(child), "uri": wire.String(c.Name + "/" + child)}
				if isDirectory {
					entry["mimeType"] = wire.String("inode/directory")
				}
				children = append(children, entry.Value())
			}
			complete(c, `"resources":%s`, wire.Array(slices.CompactFunc(children, slices.Equal)...))
		},
	}})
}

// asker is one caller's client at one endpoint.
type asker struct {
	t    *testing.T
	url  string
	send mergeSender
}

func (a asker) ask(method, params string) *wire.Message {
	a.t.Helper()
	return a.send(method, params).Send(a.t, a.url).Answer()
}

func uriParams(uri string) string { return string(wire.Object{"uri": wire.String(uri)}.Value()) }

// outcomeOf returns a refusal's reason, an error's code, or else "ok".
func outcomeOf(answer *wire.Message) string {
	if failure := answer.Error.Or(answer.Result.Get("_meta", wire.MetaError)); failure != nil {
		return strings.Trim(string(failure.Get("data", "reason").Or(failure.Get("code"))), `"`)
	}
	return "ok"
}

func (a asker) want(method, params, want string) {
	a.t.Helper()
	if answer := a.ask(method, params); outcomeOf(answer) != want {
		a.t.Errorf("%s %s gave %s, want %s", method, params, answer.Raw, want)
	}
}

// wantRead checks the text of a resource, or else the refusal's reason, or "unknown".
func (a asker) wantRead(uri, want string) {
	a.t.Helper()
	answer := a.ask(wire.MethodReadResource, uriParams(uri))
	got := outcomeOf(answer)
	if strings.HasPrefix(answer.Error.Get("message").Str(), "unknown resource") {
		got = "unknown"
	}
	for content := range answer.Result.Get("contents").Elements() {
		if got = content.Get("text").Str(); content.Get("uri").Str() != uri {
			a.t.Errorf("%s came back as %s", uri, content)
		}
	}
	if got != want {
		a.t.Errorf("%s gave %s, want %s", uri, answer.Raw, want)
	}
}

// list returns the names or URIs in a list.
func (a asker) list(method string) []string {
	a.t.Helper()
	lists := wire.ListsAndSkills()
	list := lists[slices.IndexFunc(lists[:], func(l wire.List) bool { return l.Method == method })]
	result := a.send(method, "").Send(a.t, a.url).Result()
	if strings.Contains(string(result), wire.KeyMembers) {
		a.t.Errorf("the gateway's own key is in %s", result)
	}
	return valuesOf(result.Get(list.Field), list.Key)
}

func valuesOf(array wire.Value, key string) (values []string) {
	for item := range array.Elements() {
		values = append(values, item.Get(key).Str())
	}
	return values
}

func (a asker) wantList(method, want string) {
	a.t.Helper()
	if got := strings.Join(a.list(method), " "); got != want {
		a.t.Errorf("%s gave %q, want %q", method, got, want)
	}
}

// wantUpdates subscribes to a URI in the client's era, and checks that an update of it comes, or else the refusal.
func (a asker) wantUpdates(uri, want string) {
	a.t.Helper()
	listen := a.send(wire.MethodListen, fmt.Sprintf(`{"notifications":{"resourceSubscriptions":[%q]}}`, uri))
	stream := listen.Send(a.t, a.url)
	defer stream.Close()
	var first *wire.Message
	if listen.Body == "" {
		first = a.ask(wire.MethodSubscribe, uriParams(uri))
	} else {
		first = stream.Next()
	}
	if outcomeOf(first) != want {
		a.t.Errorf("a subscription to %s gave %s, want %s", uri, first.Raw, want)
	} else if want == "ok" {
		if update := stream.Next(); update.Params.Get("uri").Str() != uri || update.Params.Get(wire.KeyMembers) != nil {
			a.t.Errorf("a subscription to %s brought %s", uri, update.Raw)
		}
	}
}

// wantUnseen checks that no request to a server has held a text.
func wantUnseen(t *testing.T, server *harness.Upstream, text string) {
	t.Helper()
	for _, c := range slices.Concat(server.Forwarded(), server.Calls(wire.MethodListen)) {
		if strings.Contains(c.Body, text) {
			t.Errorf("the wrong server got %s", c.Body)
		}
	}
}
