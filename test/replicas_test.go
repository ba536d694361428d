//go:build unix

package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

// twoReplicas serves one config twice, with replica.url if they are to know each other.
func twoReplicas(t *testing.T, config string, linked bool) (first, second *harness.Gateway) {
	t.Helper()
	start := func() *harness.Gateway {
		if !linked {
			return harness.Serve(t, twoBridgeUsers+sharedSealKey+config)
		}
		address := harness.FreeAddress(t)
		return harness.Serve(t, fmt.Sprintf("listen: %[1]s\nreplica: {url: 'http://%[1]s'}\ntrusted_proxies: [127.0.0.1]\n%s", address, twoBridgeUsers+sharedSealKey+config))
	}
	return start(), start()
}

func statefulReplicas(t *testing.T, linked bool) (first, second *harness.Gateway) {
	t.Helper()
	return twoReplicas(t, fmt.Sprintf(`upstreams:
  local: {command: %q, era: legacy}
  all: {merge: [{upstream: local, prefix: ""}]}
endpoints: {/alone: local, /merged: all}`, childBinary(t)), linked)
}

func TestSessionIsServedByItsOwnReplicaUntilThatIsGone(t *testing.T) {
	aloneAndMerged(t, func(t *testing.T, path string) {
		home, other := statefulReplicas(t, true)
		session := harness.Initialize("{}").Bearer("the-token-of-a").Open(t, home.URL+path)
		stream := session.Bodiless(http.MethodGet).Send(t, other.URL+path).WantStatus(http.StatusOK)
		pid := childNumber(t, home.URL+path, session.CallTool("pid", "{}"))
		if got := childNumber(t, other.URL+path, session.CallTool("pid", "{}").With("X-Forwarded-For", "192.0.2.7")); got != pid {
			t.Errorf("the call ran in %d, and the session is in %d", got, pid)
		}
		home.WaitLog("request", "name", "pid", "client", "192.0.2.7", "subject", "a")
		session.CallTool("grow", `{"text":"new"}`).Send(t, other.URL+path).Result()
		if m := stream.Next(); m.Method != wire.NotifyToolsChanged {
			t.Errorf("the relayed stream gave %s", m.Raw)
		}
		session.CallTool("pid", "{}").Bearer("the-token-of-b").Send(t, other.URL+path).WantRefusal(http.StatusNotFound, "unknown_session")
		if logged := other.Logs("request", "subject", "a"); logged != nil || other.Logs("child started") != nil {
			t.Errorf("the other replica did more than relay: %s", logged)
		}

		home.Stop()
		sendAfterHomeEnded(t, session.CallTool("pid", "{}"), other.URL+path).WantRefusal(http.StatusNotFound, "unknown_session")
	})
}

// sendAfterHomeEnded gets past a kept connection whose end the replica has not noticed yet.
// A call that went out on one rightly fails as one that may have run.
func sendAfterHomeEnded(t *testing.T, request *harness.Request, url string) *harness.Response {
	t.Helper()
	response := request.Send(t, url)
	if harness.Failure(response.Answer()).Get("data", "reason").Str() != "upstream_failed" {
		return response
	}
	if text := response.WantInBand("upstream_failed"); !strings.Contains(text, "failed before it answered") {
		t.Errorf("the call is told %q", text)
	}
	return request.Send(t, url)
}

func TestWithoutReplicaURLASessionNeverRunsInAFreshState(t *testing.T) {
	aloneAndMerged(t, func(t *testing.T, path string) {
		home, other := statefulReplicas(t, false)
		for _, method := range []string{wire.MethodCallTool, wire.MethodListTools} {
			session := harness.Initialize("{}").Bearer("the-token-of-a").Open(t, home.URL+path)
			text := session.Request(method, `{"name":"pid"}`).Send(t, other.URL+path).WantRefusal(http.StatusNotFound, "unknown_session")
			if !strings.Contains(text, "replica.url") {
				t.Errorf("%s is told %q", method, text)
			}
		}
		harness.Eventually(t, "the other replica to hold no process", func() bool { return len(other.Logs("child started")) == len(other.Logs("child stopped")) })
	})
}

func TestParkedCallIsResumedThroughAnyReplica(t *testing.T) {
	t.Parallel()
	up := askingServer(t)
	home, other := twoReplicas(t, fmt.Sprintf(`upstreams:
  a: {targets: [%q]}
  twin: {targets: [%[1]q]}
  all: {merge: [{upstream: a, prefix: ""}, {upstream: twin, prefix: ""}]}
endpoints: {/mcp: all}`, up.Target), true)
	retry, _ := parkCall(t, home.MCP)
	if got := retry("echo", `{"x":1,"y":2}`).Send(t, other.MCP).Text(); !strings.Contains(got, "decline") || len(up.Calls("tools/call")) != 1 {
		t.Errorf("got %q from %d calls", got, len(up.Calls("tools/call")))
	}
	retry, _ = parkCall(t, home.MCP)
	home.Kill()
	sendAfterHomeEnded(t, retry("echo", `{"x":1,"y":2}`), other.MCP).WantRefusal(400, "invalid_request_state")
}
