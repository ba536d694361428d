package test

import (
	"net/http"
	"syscall"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

func adminGet(t *testing.T, g *harness.Gateway, path string) *harness.Response {
	t.Helper()
	return (&harness.Request{Verb: http.MethodGet}).Send(t, g.AdminURL+path)
}

func TestReadinessFailsWhileTheGatewayStillServes(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, poolOf(harness.NewUpstream(t, harness.UpstreamOptions{}).Target)+"shutdown_delay: 1h")
	adminGet(t, g, "/readyz").WantStatus(http.StatusOK)
	g.Signal(syscall.SIGTERM)
	g.WaitLog("shutting down")

	adminGet(t, g, "/readyz").WantStatus(http.StatusServiceUnavailable)
	adminGet(t, g, "/healthz").WantStatus(http.StatusOK)
	echoThrough(t, g.MCP)
	for path, want := range map[string]int{"/healthz": 0, "/readyz": 1} {
		if code, _, stderr := harness.Run(t, harness.Options{Args: []string{"health", g.AdminURL + path}}); code != want {
			t.Errorf("health %s: exit code %d, want %d: %s", path, code, want, stderr)
		}
	}
	g.Stop() // a second signal ends the wait
}

func TestShutdownFinishesCallsAndEndsStreamsGracefully(t *testing.T) {
	t.Parallel()
	up := newHeldUpstream(t, "finished")
	g := harness.Serve(t, poolOf(up.Target)+"shutdown_timeout: 1h")
	call := up.hold(t, g.MCP, "{}")
	listen := openToolsListen(t, listenForTools().ID(`"sub"`), g.MCP)
	get := harness.Initialize("{}").Open(t, g.MCP).Bodiless(http.MethodGet).Send(t, g.MCP).WantStatus(http.StatusOK)
	g.Signal(syscall.SIGTERM)

	if result := listen.Result(); listen.Answer().ID.Str() != "sub" || result.Get("_meta", wire.MetaSubscription).Str() != "sub" || result.Get("resultType").Str() != "complete" {
		t.Errorf("the listen stream ended with %s", listen.Answer().Raw)
	}
	if rest := append(listen.Rest(), get.Rest()...); len(rest) > 0 {
		t.Errorf("a stream went on with %s", rest[0].Raw)
	}
	harness.Eventually(t, "the port to close", func() bool {
		_, _, err := harness.CallTool("echo", "{}").Exchange(t.Context(), g.MCP)
		return err != nil
	})
	adminGet(t, g, "/readyz").WantStatus(http.StatusServiceUnavailable)

	up.release()
	if got, code := call.Text(), g.Wait(); got != "finished" || code != 0 {
		t.Errorf("the call got %q, and the exit code is %d", got, code)
	}
}

func TestACallThatOutlastsTheShutdownTimeoutIsTold(t *testing.T) {
	t.Parallel()
	up := newHeldUpstream(t, "never")
	g := harness.Serve(t, poolOf(up.Target)+"shutdown_timeout: 100ms")
	call := up.hold(t, g.MCP, "{}")
	g.Signal(syscall.SIGTERM)
	wantSettingNamed(t, call.WantInBand("shutting_down"), "shutdown_timeout")
	if code := g.Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}
