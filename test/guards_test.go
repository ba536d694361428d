package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

// guardKey looks like a cloud key. It is put together here so that no scanner reports this file.
func guardKey() string { return "AKIA" + strings.Repeat("Q7", 8) }

// guarded is a client, and the server behind an endpoint with hooks or redaction.
type guarded struct {
	*harness.Gateway

	t       *testing.T
	up      *harness.Upstream
	request mergeSender
	// prefix is what a merge puts before the server's names.
	prefix string
}

func (g guarded) call(tool, arguments string) *harness.Response {
	return g.request(wire.MethodCallTool, harness.ToolParams(g.prefix+tool, arguments)).Send(g.t, g.MCP)
}

// guardEveryWay runs test for clients of both eras, with a server of each era alone and in a merge.
// open starts them, given the server's handlers and the endpoint's further keys.
func guardEveryWay(t *testing.T, test func(t *testing.T, open func(script doorScript, keys string) guarded)) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		for _, way := range [][2]string{{"modern", "main"}, {"legacy", "main"}, {"modern", "all"}, {"legacy", "all"}} {
			t.Run(way[0]+" server as "+way[1], func(t *testing.T) {
				t.Parallel()
				test(t, func(script doorScript, keys string) guarded {
					up := harness.NewUpstream(t, harness.UpstreamOptions{Era: way[0], Tools: doorTools, On: script})
					g := harness.Serve(t, cacheUsers+fmt.Sprintf("upstreams: {main: %q, all: {merge: [main]}}\nendpoints: {/mcp: {upstream: %s, %s}}", up.Target, way[1], keys))
					return guarded{g, t, up, connect(g.MCP, cacheAnn), map[string]string{"all": "main__"}[way[1]]}
				})
			})
		}
	})
}

// guardAnswer sends the text that a call asks for, after so many bytes of filler, as JSON or on a stream.
func guardAnswer(c *harness.Call) {
	if c.Args.Get("stream").IsTrue() {
		c.Stream("")
	}
	c.AnswerText(strings.Repeat(".", int(c.Args.Get("filler").Int())) + c.Args.Get("text").Str())
}

// guardShapes are the arguments for each form of guardAnswer's reply.
func guardShapes(text string) (arguments []string) {
	for _, shape := range []string{`"filler":0`, `"stream":true`, `"filler":300000`, `"filler":300000,"stream":true`} {
		arguments = append(arguments, fmt.Sprintf(`{%s,"text":%q}`, shape, text))
	}
	return arguments
}

// guardWantRefused wants a tool's error with status 200, and returns its text.
func guardWantRefused(t *testing.T, response *harness.Response, reason string) string {
	t.Helper()
	return guardWantToolError(t, response.WantStatus(http.StatusOK).Answer().Result, reason)
}

func guardWantToolError(t *testing.T, result wire.Value, reason string) string {
	t.Helper()
	if !result.Get("isError").IsTrue() || result.Get("_meta", wire.MetaError, "data", "reason").Str() != reason {
		t.Fatalf("want a tool's error for %s, got %.400s", reason, result)
	}
	return harness.Text(result)
}

// guardResumingServer breaks off the stream of each call, and answers it on the GET that resumes it.
// An event's id holds the request's, so the server keeps nothing.
func guardResumingServer(t *testing.T, text string) *harness.Upstream {
	return harness.NewUpstream(t, harness.UpstreamOptions{Era: "legacy", On: doorScript{
		wire.MethodCallTool: func(c *harness.Call) { c.Stream("id: " + string(c.ID) + "\ndata:\n\n") },
		http.MethodGet: func(c *harness.Call) {
			c.Emit(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":%q}]}}`, c.HTTP.Header.Get(wire.HeaderLastEvent), text))
		},
	}})
}

// guardResume makes a call at one gateway, and gets its answer by resuming at another.
func guardResume(t *testing.T, session *harness.Session, first, second *harness.Gateway, tool, arguments string) *wire.Message {
	t.Helper()
	_, rest, _ := strings.Cut(session.CallTool(tool, arguments).ID("7").Send(t, first.MCP).Body(), "id: ")
	last, _, _ := strings.Cut(rest, "\n")
	answer := session.Bodiless(http.MethodGet).With(wire.HeaderLastEvent, last).Send(t, second.MCP).Next()
	if string(answer.ID) != "7" {
		t.Fatalf("resuming gave %s", answer.Raw)
	}
	return answer
}

// guardTaskServer makes a task of every call, in either era. Each has finished, with text as its result.
func guardTaskServer(t *testing.T, text string) *harness.Upstream {
	result := fmt.Sprintf(`{"content":[{"type":"text","text":%q}]}`, text)
	const task = `"taskId":"task-1","status":"completed"`
	ifKnown := func(modern, legacy string) func(*harness.Call) {
		return func(c *harness.Call) {
			switch {
			case c.Method != wire.MethodCallTool && c.Name != "task-1":
				c.Fail(http.StatusBadRequest, wire.CodeInvalidParams, "no such task")
			case c.Version != nil:
				c.Answer(modern)
			default:
				c.Answer(legacy)
			}
		}
	}
	return harness.NewUpstream(t, harness.UpstreamOptions{On: doorScript{
		wire.MethodCallTool: ifKnown(`{"resultType":"task",`+task+"}", `{"task":{`+task+"}}"),
		wire.MethodGetTask:  ifKnown(`{"resultType":"complete",`+task+`,"result":`+result+"}", "{"+task+"}"),
		"tasks/result":      ifKnown("{}", result),
		wire.MethodListen: func(c *harness.Call) {
			c.Emit(string(wire.FilterOf(c.Message).Acknowledgement(c.ID).Raw))
			if wire.FilterOf(c.Message).Tasks != nil {
				c.Emit(string(wire.NewRequest(nil, wire.NotifyTask, wire.Value("{"+task+`,"result":`+result+"}")).ForSubscription(c.ID).Raw))
			}
			<-c.Gone()
		},
	}})
}

// guardTaskResults makes a modern task at one gateway, and returns its result as another gives it to a poll and to a listen.
func guardTaskResults(t *testing.T, first, second *harness.Gateway, tool string) []wire.Value {
	t.Helper()
	id := tasksRequest(wire.MethodCallTool, harness.ToolParams(tool, `{"n":1}`)).Send(t, first.MCP).Result().Get("taskId").Str()
	polled := tasksRequest(wire.MethodGetTask, `{"taskId":"`+id+`"}`).Send(t, second.MCP).Result()
	stream := tasksRequest(wire.MethodListen, `{"notifications":{"taskIds":["`+id+`"]}}`).Send(t, second.MCP)
	defer stream.Close()
	acknowledged, heard := wire.FilterOf(stream.Next()).Tasks, stream.Next().Params
	if fmt.Sprint(acknowledged) != "["+id+"]" || polled.Get("taskId").Str() != id || heard.Get("taskId").Str() != id {
		t.Fatalf("the task %s came back as %v, %s and %s", id, acknowledged, polled, heard)
	}
	return []wire.Value{polled.Get("result"), heard.Get("result")}
}

// guardLegacyTaskResult does the same for a legacy task.
func guardLegacyTaskResult(t *testing.T, first, second *harness.Gateway, tool string) *wire.Message {
	t.Helper()
	session := harness.Initialize("{}").Bearer(cacheAnn).Open(t, first.MCP)
	id := session.CallTool(tool, `{"n":1}`).Set("{}", "params", "task").Send(t, first.MCP).Result().Get("task", "taskId").Str()
	if polled := session.Request(wire.MethodGetTask, `{"taskId":"`+id+`"}`).Send(t, second.MCP).Result(); polled.Get("taskId").Str() != id {
		t.Fatalf("the task %s came back as %s", id, polled)
	}
	return session.Request("tasks/result", `{"taskId":"`+id+`"}`).Send(t, second.MCP).WantStatus(http.StatusOK).Answer()
}

// guardReplicaConfig serves up alone at /mcp, or merged, for gateways that share their keys.
func guardReplicaConfig(up *harness.Upstream, upstream, keys string) string {
	return cacheUsers + fmt.Sprintf("seal_keys: [a-key-that-every-replica-has-0123456789]\nupstreams: {main: %q, all: {merge: [main]}}\nendpoints: {/mcp: {upstream: %s, %s}}", up.Target, upstream, keys)
}

func TestWrongGuardSettingsAreNamed(t *testing.T) {
	t.Parallel()
	code, _, stderr := harness.Run(t, harness.Options{Args: []string{"check", "--config", harness.ConfigFile}, Config: `upstreams: {a: "http://127.0.0.1:1"}
endpoints:
  /mcp:
    upstream: a
    redact:
      - {name: a, pattern: "hunter2("}
      - {name: b, pattern: "x*"}
      - {pattern: x}
      - {detect: secrets, except: jwts, in: result}
      - {name: 'c"', pattern: x}
      - {action: deny}
    hooks:
      - {url: "opa:8181", name: a, phases: [before]}
      - {url: "http://127.0.0.1:1", name: a, tls: {server_name: x}, headers: {Content-Length: "1"}, match: {params: {Region: eu}}}
`})
	for _, want := range []string{
		"redact[0].pattern: is not a regular expression: missing closing )", "redact[1].pattern: matches the empty text", "redact[2].name: is missing",
		`redact[3].except[0]: "jwts" is not one of`, `redact[3].in[0]: "result" is not one of results, arguments`, "redact[4].name: a name has only",
		"redact[5]: needs one of detect and pattern", "hooks[0].url: is not an http", `hooks[0].phases[0]: "before"`, "hooks[1].name: is the name of an earlier",
		"hooks[1].tls: needs an https URL", "Content-Length: is set by the gateway", "hooks[1].match.params:",
	} {
		if code != 1 || !strings.Contains(stderr, want) || strings.Contains(stderr, "hunter2") {
			t.Errorf("want %q, got %d and\n%s", want, code, stderr)
		}
	}
}
