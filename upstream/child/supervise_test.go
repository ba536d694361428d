//go:build unix

package child

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
	"mcp-gateway/upstream"
)

func TestCrashFailsCallsWithItsStatusAndTheNextCallWorks(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{plainStdio, framedStdio, localHTTP, h2Stdio} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			f := launch(t, Options{Transport: transport}, "-transport", transport)
			before, bystander := f.pid(nil), f.hang(nil)
			_, crashed := f.try(nil, "crash", "{}")
			_, broken := bystander.Answer()
			for _, err := range []error{crashed, broken} {
				if err == nil || !strings.Contains(wire.AsRefusal(err).Text, "exit status 3") || wire.AsRefusal(err).Unsent {
					t.Errorf("got %v", err)
				}
			}
			if f.pid(nil) == before {
				t.Error("the same process answered")
			}
		})
	}
}

func TestConcurrentFirstCallsStartOneProcess(t *testing.T) {
	t.Parallel()
	f := launch(t, Options{})
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			if _, err := f.try(nil, "echo", "{}"); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	f.wantStarts(1)
}

func TestCallerCannotCancelAnothersCall(t *testing.T) {
	t.Parallel()
	f := launch(t, Options{})
	reply := f.hang(nil)
	for id := range int64(5) {
		f.send(request(harness.Modern(wire.NotifyCancelled, `{"requestId":`+string(wire.Int(id))+`}`), nil))
	}
	if f.pid(nil); f.call(nil, "cancelled", "{}") != "0" {
		t.Fatal("the call was cancelled")
	}
	reply.Close()
	harness.Eventually(t, "the cancellation", func() bool { return f.call(nil, "cancelled", "{}") == "1" })
}

func TestMissingCommandIsAnErrorAndNotAnEra(t *testing.T) {
	t.Parallel()
	f := launch(t, Options{Command: "no-such-command"})
	for _, req := range []*upstream.Request{toolCall(nil, "echo", "{}"), initialize(), toolCall(nil, "echo", "{}")} {
		_, err := f.Send(f.context(), req)
		if err == nil || !strings.Contains(err.Error(), "upstreams.local.command") || !strings.Contains(err.Error(), "no-such-command") {
			t.Errorf("%s: got %v", req.Method(), err)
		}
	}
}

func TestServerThatKeepsFailingIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	f := launch(t, Options{Era: modern}, "-probe=exit")
	var err error
	harness.Eventually(t, "a refusal", func() bool {
		_, err = f.try(nil, "echo", "{}")
		return wire.HasReason(err, wire.ReasonUpstreamUnavailable)
	})
	if !strings.Contains(err.Error(), "exit status 1") || wire.AsRefusal(err).Header.Get("Retry-After") == "" {
		t.Errorf("got %v", err)
	}
}

func TestBackoffDoublesToItsBoundAndForgetsAfterASteadyRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b failures
		failAfter := func(lifetime time.Duration) time.Duration {
			in := newInstance(new(Options), nil)
			time.Sleep(lifetime)
			in.fail(wire.ReasonUpstreamFailed.Refuse("failed"))
			b.record(in)
			return time.Until(b.until)
		}
		for _, ms := range []int64{0, 100, 200, 400, 800, 1600, 3200, 6400, 12800, 25600, 30000, 30000} {
			if got := failAfter(time.Second); got.Milliseconds() != ms {
				t.Fatalf("the delay is %s, want %d ms", got, ms)
			}
		}
		if got := failAfter(time.Minute); got != 0 {
			t.Errorf("after a steady run the delay is %s", got)
		}
	})
}

func TestCloseEndsCallsAndStartsNothingMore(t *testing.T) {
	t.Parallel()
	f := launch(t, Options{})
	shared, own := f.hang(nil), f.hang(f.open())
	f.Close()
	_, first := shared.Answer()
	_, second := own.Answer()
	_, third := f.try(nil, "echo", "{}")
	_, fourth := f.Send(f.context(), initialize())
	for _, err := range []error{first, second, third, fourth} {
		if !wire.HasReason(err, wire.ReasonShuttingDown) {
			t.Errorf("got %v", err)
		}
	}
	if f.exits.Load() != 2 || len(f.Status()) != 0 {
		t.Errorf("%d exits, and the status is %v", f.exits.Load(), f.Status())
	}
}

// The allocations are the gateway's. Most of the time is the server's.
func BenchmarkSharedCall(b *testing.B) {
	f := launch(b, Options{})
	req := toolCall(nil, "echo", `{"text":"hi"}`)
	f.pid(nil)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := upstream.Call(context.Background(), f, req); err != nil {
			b.Fatal(err)
		}
	}
}
