package test

import (
	"fmt"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

func TestWhatRulesDecodeIsCounted(t *testing.T) {
	t.Parallel()
	text := func(kib int) string { return fmt.Sprintf(`{"region":%q}`, strings.Repeat(",", kib<<10)) }
	for rules, arguments := range map[string]string{
		`access: [{action: allow, when: "size(args.region) > 0"}]`:                        text(600),
		`access: [{action: allow, when: "size(args.region.split(',')) > 0"}]`:             text(100),
		`access: [{action: allow, when: "size(args.region) > 0 || true"}]`:                `{"region":[` + strings.Repeat("0,", 20_000) + `0]}`,
		`access: [{match: {args: {region: x}}, action: deny}, {action: allow}]`:           text(600),
		`routes: [{match: {args: {region: x}}, upstream: main}]`:                          text(600),
		`rate_limits: [{match: {args: {region: x}}, limit: 1, window: 1s, per: subject}]`: text(600),
	} {
		g, up := doorOpen(t, nil, "limits: {request_bytes: 1MiB, buffered_bytes: 1MiB}\nendpoints: {/mcp: {upstream: main, "+rules+"}}")
		wantOverloaded(t, harness.CallTool("echo", arguments).Send(t, g.MCP), "limits.buffered_bytes")
		doorWantUntouched(t, up)
		waitAdmitted(t, harness.CallTool("echo", text(20)), g.MCP)
	}
}

func TestAFilteredListIsBoundedAndItsCopiesAreCounted(t *testing.T) {
	t.Parallel()
	for entries, want := range map[string]string{
		strings.Repeat("{},", 100_000):                            "over 100000 entries",
		`{"description":"` + strings.Repeat("x", 900<<10) + `"},`: "limits.buffered_bytes",
	} {
		g, _ := doorOpen(t, doorScript{wire.MethodListPrompts: func(c *harness.Call) { c.Answer(`{"prompts":[` + entries + `{}]}`) }},
			"limits: {request_bytes: 1MiB, buffered_bytes: 2MiB}\nendpoints: {/mcp: {upstream: main, access: [{action: allow}]}}")
		if got := harness.Modern(wire.MethodListPrompts, "").Send(t, g.MCP).Answer().Error; !strings.Contains(string(got), want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAToolListTooLargeToKeepRefusesTheCallsThatNeedIt(t *testing.T) {
	t.Parallel()
	huge := harness.UpstreamOptions{Tools: fmt.Sprintf(`[{"name":"sql","description":%q}]`, strings.Repeat("x", 4<<20))}
	g, us, eu := doorRouted(t, huge, huge)
	doorSQL("eu-west1").Send(t, g.MCP).WantInBand("annotations_unavailable")
	doorWantUntouched(t, us, eu)
}

func TestALongArgumentIsNotCopiedIntoAHeader(t *testing.T) {
	t.Parallel()
	up := harness.NewUpstream(t, harness.UpstreamOptions{Tools: doorTools, Era: "modern"})
	g := harness.Serve(t, doorConfig(up, ""))
	harness.Initialize("{}").Open(t, g.MCP).CallTool("sql", fmt.Sprintf(`{"region":%q}`, strings.Repeat("x", 65<<10))).
		Send(t, g.MCP).WantInBand("too_large")
	if len(up.Calls(wire.MethodCallTool)) > 0 {
		t.Error("the upstream saw the call")
	}
}

func TestALargeEventArrivesWholeAndOnOneLine(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("0123456789", 10_000)
	g, _ := doorOpen(t, doorScript{wire.MethodCallTool: func(c *harness.Call) {
		c.Stream(fmt.Sprintf("event: message\ndata: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"a\":%q,\ndata: \"b\":%q}}\n\n", text, text))
	}}, "")
	want := fmt.Sprintf("event: message\ndata: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"a\":%q, \"b\":%q}}\n\n", text, text)
	if got := doorEcho().Send(t, g.MCP).Body(); !strings.HasSuffix(got, want) {
		t.Errorf("got %d bytes, want %d: %.80q", len(got), len(want), got)
	}
}

func TestNoKeepAliveFollowsTheAnswer(t *testing.T) {
	t.Parallel()
	g, _ := doorOpen(t, doorScript{wire.MethodCallTool: func(c *harness.Call) {
		c.Stream("")
		c.AnswerText("done")
		<-c.HTTP.Context().Done() // the gateway waits a moment for the stream's end
	}}, "streams: {keep_alive: 5ms}")
	if got := doorEcho().Send(t, g.MCP).Body(); !strings.HasSuffix(got, "}\n\n") {
		t.Errorf("got %q", got)
	}
}

func TestALargeEventIsWrittenWithoutACopy(t *testing.T) {
	t.Parallel()
	const size = 16 << 20
	g, _ := doorOpen(t, doorScript{wire.MethodCallTool: func(c *harness.Call) {
		c.Stream("")
		c.AnswerText(strings.Repeat("x", size))
	}}, "")
	before := g.Metric("go_memstats_alloc_bytes_total")
	if got := doorEcho().Send(t, g.MCP).Text(); len(got) != size {
		t.Fatalf("got %d bytes", len(got))
	}
	// Reading it takes two: its pieces, and then their join.
	if copies := (g.Metric("go_memstats_alloc_bytes_total") - before) / size; copies < 1 || copies > 2.7 {
		t.Errorf("relaying an event allocated %.1f times its size", copies)
	}
}
