package test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

const oddResult = `{"content":[{"type":"text","text":"NaN ]}"}],"structuredContent":{"n":null}}`

// oddAnswers are replies that some SDK's client takes for oddResult.
func oddAnswers() map[string]string {
	const head = `{"jsonrpc":"2.0","id":$ID,`
	plain := head + `"result":` + oddResult + "}"
	return map[string]string{
		"null error":  head + `"error":null,"result":` + oddResult + "}",
		"null method": head + `"method":null,"params":null,"result":` + oddResult + "}",
		"mark":        "\uFEFF" + plain,
		"batch":       "[" + plain + `,{"jsonrpc":"2.0","id":null,"method":"notifications/other"}]`,
		"NaN":         strings.Replace(plain, `"n":null`, `"n":NaN`, 1),
		"string id":   strings.Replace(plain, "$ID", `"$ID"`, 1),
		"float id":    strings.Replace(plain, "$ID", `$ID.0`, 1),
	}
}

// oddSay calls the tool whose server replies with text, its $ID filled in.
func oddSay(tool, text string) string {
	return harness.ToolParams(tool, string(wire.Object{"text": wire.String(text)}.Value()))
}

// oddServer answers a call with its text: as a stream if that has a data field.
func oddServer(t *testing.T, era string) string {
	return harness.NewUpstream(t, harness.UpstreamOptions{Era: era, On: mergeHandlers{wire.MethodCallTool: func(c *harness.Call) {
		text := c.Args.Get("text").Str()
		if c.ID.IsString() {
			text = strings.NewReplacer(`"$ID"`, "$ID", "$ID.0", "$ID").Replace(text)
		}
		if text = strings.ReplaceAll(text, "$ID", string(c.ID)); strings.Contains(text, "data:") {
			c.Stream(text)
		} else {
			c.Send(http.StatusOK, text)
		}
	}}}).Target
}

// oddPaths returns, for each way to a server, a function that has it say a text.
func oddPaths(t *testing.T, upstream string) map[string]func(text string) *harness.Response {
	g := harness.Serve(t, "upstreams: {a: "+upstream+", all: {merge: [a]}}")
	paths := map[string]func(string) *harness.Response{}
	for path, tool := range map[string]string{"/a/mcp": "echo", "/all/mcp": "a__echo"} {
		session := harness.Initialize("{}").Open(t, g.URL+path)
		for era, request := range map[string]func(string, string) *harness.Request{"legacy": session.Request, "modern": harness.Modern} {
			paths[era+" at "+path] = func(text string) *harness.Response {
				return request(wire.MethodCallTool, oddSay(tool, text)).Set(`"p"`, "params", "_meta", wire.MetaProgressToken).Send(t, g.URL+path)
			}
		}
	}
	return paths
}

// oddLast returns a reply's last message as it was sent, since the harness would repair it.
func oddLast(response *harness.Response) (last wire.Value) {
	for {
		event, err := response.Event()
		if err != nil {
			return last
		}
		if event.Data != "" {
			last = wire.Value(event.Data)
		}
	}
}

func oddWantResults(t *testing.T, paths map[string]func(string) *harness.Response, texts map[string]string) {
	t.Helper()
	for path, say := range paths {
		for name, text := range texts {
			got := oddLast(say(text))
			if id, _ := got.Get("id").EchoedInt(); id != 1 || harness.Text(got.Get("result")) != "NaN ]}" ||
				string(got.Get("result", "structuredContent")) != `{"n":null}` || got.Get("error") != nil || got.Get("method") != nil {
				t.Errorf("%s, %s: got %s", path, name, got)
			}
		}
		failure := oddLast(say(`{"jsonrpc":"2.0","id":$ID,"result":null,"error":{"code":7,"message":"no"}}`))
		if failure.Get("error", "code").Int() != 7 || failure.Get("result") != nil {
			t.Errorf("%s, null result: got %s", path, failure)
		}
	}
}

func TestOddRepliesOverHTTPReachEveryClient(t *testing.T) {
	t.Parallel()
	texts := oddAnswers()
	for name, text := range oddAnswers() {
		texts[name+" in an event"] = "data: " + text + "\n\n"
	}
	answer := `data: {"jsonrpc":"2.0","id":$ID,"result":` + oddResult + "}"
	texts["no blank line at the end"] = answer
	texts["other events first"] = "event: audit\n" + `data: {"jsonrpc":"2.0","id":$ID,"result":{}}` + "\n\ndata: ping\n\n" + answer + "\n\n"
	for _, era := range []string{"legacy", "modern"} {
		oddWantResults(t, oddPaths(t, oddServer(t, era)), texts)
	}
}

func TestOddRepliesOnStdioReachEveryClient(t *testing.T) {
	t.Parallel()
	paths := oddPaths(t, fmt.Sprintf("{command: %q, era: legacy}", harness.Build(t, "./test/testdata/oddserver")))
	texts := oddAnswers()
	texts["indented"] = "{\n  \"jsonrpc\": \"2.0\",\n  \"id\": $ID,\n  \"result\":\n    " + oddResult + "\n}"
	texts["after text that begins like JSON"] = "[\n{\"a\":\n" + texts["null error"]
	texts["after a foreign id"] = `{"jsonrpc":"2.0","id":"x","result":{}}` + "\n" + texts["null error"]
	oddWantResults(t, paths, texts)

	for path, say := range paths {
		progress := `{"jsonrpc":"2.0","id":null,"method":"notifications/progress","params":{"progressToken":"$TOKEN","progress":1}}`
		if first := say(progress + "\n" + texts["string id"]).Next(); first.Params.Get(wire.MetaProgressToken).Str() != "p" {
			t.Errorf("%s: want progress, got %s", path, first.Raw)
		}
	}
}

func TestMergeTakesEveryPageOnce(t *testing.T) {
	t.Parallel()
	page := func(next string, names ...string) string {
		return `{"tools":` + mergeTools(names...) + `,"nextCursor":` + next + "}"
	}
	// Each server's pages by the cursor's JSON. It refuses any other.
	servers := []struct {
		name  string
		pages map[string]string
		want  string
	}{
		{"more", map[string]string{"": page(`""`, "a"), `""`: page(`"x"`, "b"), `"x"`: page("null", "c")}, "a b c"},
		{"same", map[string]string{"": page(`""`, "a"), `""`: page(`""`, "a")}, "a"},
		{"restarts", map[string]string{"": page(`"x"`, "a"), `"x"`: page(`""`, "b"), `""`: page(`"x"`, "a")}, "a b"},
		{"refuses", map[string]string{"": page(`""`, "a")}, "a"},
		{"nulls", map[string]string{"": `{"tools":null,"nextCursor":"x"}`, `"x"`: `{"nextCursor":"y"}`, `"y"`: `{"tools":[null,{"name":"a"}]}`}, "a"},
		{"twice", map[string]string{"": `{"tools":[{"name":"z"}],"tools":[{"name":"y","Name":"x","name":"a"}]}`}, "a"},
	}
	var upstreams, members, want []string
	for _, s := range servers {
		up := harness.NewUpstream(t, harness.UpstreamOptions{Era: "legacy", On: mergeHandlers{wire.MethodListTools: func(c *harness.Call) {
			if result, ok := s.pages[string(c.Params.Get("cursor"))]; ok {
				c.Answer(result)
			} else {
				c.Fail(http.StatusOK, wire.CodeInvalidParams, "bad cursor")
			}
		}}})
		upstreams, members = append(upstreams, s.name+": "+up.Target), append(members, "{upstream: "+s.name+", timeout: 40s}")
		for tool := range strings.FieldsSeq(s.want) {
			want = append(want, s.name+"__"+tool)
		}
	}
	g := harness.Serve(t, fmt.Sprintf("upstreams: {%s, all: {merge: [%s]}}", strings.Join(upstreams, ", "), strings.Join(members, ", ")))
	result := harness.Modern(wire.MethodListTools, "").Send(t, g.URL+"/all/mcp").Result()
	if mergeToolNames(result) != strings.Join(want, " ") || strings.Contains(string(result), `"Name"`) {
		t.Errorf("got %s, want %s", result, want)
	}
}

func TestToolBehindAnEmptyCursorIsKnownAndCached(t *testing.T) {
	t.Parallel()
	up := harness.NewUpstream(t, harness.UpstreamOptions{Era: "modern", On: mergeHandlers{wire.MethodListTools: func(c *harness.Call) {
		page := `"tools":[],"nextCursor":""`
		if c.Params.Get("cursor") != nil {
			page = `"tools":[{"name":"late","inputSchema":{"properties":{"a":{"type":"string","x-mcp-header":"A"}}}}]`
		}
		c.Answer(`{"resultType":"complete","ttlMs":600000,"cacheScope":"public",` + page + "}")
	}}})
	g := harness.Serve(t, cacheConfig(up, ""))
	for range 2 {
		for params, want := range map[string]string{"": "", `{"cursor":""}`: "late"} {
			if got := mergeToolNames(harness.Modern(wire.MethodListTools, params).Send(t, g.MCP).Result()); got != want {
				t.Errorf("%q: got %q", params, got)
			}
		}
	}
	if lists := len(up.Forwarded()); lists != 2 {
		t.Errorf("two pages cost %d fetches", lists)
	}
	harness.CallTool("late", `{"a":"1"}`).With("Mcp-Param-A", "2").Send(t, g.MCP).WantStatus(http.StatusBadRequest)
}

func TestListThatCouldBeReadTwoWaysIsRefused(t *testing.T) {
	t.Parallel()
	const secret, open = `{"tools":[{"name":"secret"}]}`, `{"tools":[{"name":"open"}]}`
	bodies := map[string]string{
		"two results":    `"result":` + secret + `,"result":` + open,
		"secret second":  `"result":` + open + `,"res\u0075lt":` + secret,
		"Result":         `"result":` + open + `,"Result":` + secret,
		"only Result":    `"Result":` + secret,
		"two lists":      `"result":{"tools":[],"tools":[{"name":"secret"}]}`,
		"Tools":          `"result":{"Tools":[{"name":"secret"}]}`,
		"two names":      `"result":{"tools":[{"name":"open","name":"secret"}]}`,
		"Name":           `"result":{"tools":[{"name":"open","Name":"secret"}]}`,
		"two scopes":     `"result":{"tools":[],"cacheScope":"private","cacheScope":"public"}`,
		"trailing comma": `"result":` + secret + ",",
		"large":          `"pad":"` + strings.Repeat("x", 100_000) + `","result":` + secret + ",",
		"deep":           `"pad":` + strings.Repeat("[", 10_001) + strings.Repeat("]", 10_001) + `,"result":` + secret,
	}
	const repaired = `"error":null,"result":{"tools":[{"name":"secret"},{"name":"open","n":NaN}]}`
	up := harness.NewUpstream(t, harness.UpstreamOptions{On: mergeHandlers{wire.MethodListTools: func(c *harness.Call) {
		if c.Params.Get("stream").IsTrue() {
			c.Stream("event: other\ndata: " + secret + "\n\n")
		}
		c.Send(http.StatusOK, `{"jsonrpc":"2.0","id":1,`+cmp.Or(bodies[c.Params.Get("body").Str()], repaired)+"}")
	}}})
	g := harness.Serve(t, cacheConfig(up, "cache: false, health: {failures: 1000}")+
		"endpoints: {/mcp: {upstream: a, access: [{match: {name: secret}, action: deny}, {action: allow}]}}")
	for _, request := range []func(string, string) *harness.Request{harness.Modern, harness.Legacy} {
		for _, stream := range []bool{false, true} {
			list := func(body string) *harness.Response {
				response := request(wire.MethodListTools, fmt.Sprintf(`{"body":%q,"stream":%t}`, body, stream)).Send(t, g.MCP)
				if strings.Contains(response.Body(), `{"name":"secret"`) {
					t.Errorf("%s, stream %t: the client got %.300s", body, stream, response.Body())
				}
				return response
			}
			for name := range bodies {
				if answer := list(name).Answer(); answer.Error.Get("data", "reason").Str() != "upstream_failed" {
					t.Errorf("%s, stream %t: got %.300s", name, stream, answer.Raw)
				}
			}
			if got := mergeToolNames(list("").Result()); got != "open" {
				t.Errorf("a repaired list gave %q", got)
			}
		}
	}
}
