package test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

// steadyLoad is a few clients that call echo back to back on kept connections,
// each time with a new number as the argument n.
type steadyLoad struct {
	t             *testing.T
	sent, done    atomic.Int64
	stop          context.CancelFunc
	clients       sync.WaitGroup
	mu            sync.Mutex
	failuresByArg map[int64]string
}

func startSteadyLoad(t *testing.T, url string) *steadyLoad {
	t.Helper()
	running, stop := context.WithTimeout(t.Context(), 2*harness.Patience)
	l := &steadyLoad{t: t, stop: stop, failuresByArg: map[int64]string{}}
	for range 4 {
		l.clients.Go(func() {
			client := &http.Client{Transport: new(http.Transport)}
			defer client.CloseIdleConnections()
			for running.Err() == nil {
				l.call(client, url)
			}
		})
	}
	t.Cleanup(func() { l.end() })
	return l
}

func (l *steadyLoad) call(client *http.Client, url string) {
	defer l.done.Add(1)
	n := l.sent.Add(1)
	status, messages, err := harness.CallTool("echo", fmt.Sprintf(`{"n":%d}`, n)).Via(client).Exchange(l.t.Context(), url)
	var last wire.Value
	if len(messages) > 0 {
		last = messages[len(messages)-1].Raw
	}
	if err != nil || status != http.StatusOK || last.Get("result") == nil || last.Get("result", "isError").IsTrue() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.failuresByArg[n] = fmt.Sprint(status, " ", string(last), " ", err)
	}
}

// advance waits until so many more calls have ended.
func (l *steadyLoad) advance(calls int64) {
	l.t.Helper()
	goal := l.done.Load() + calls
	harness.Eventually(l.t, "the load to go on", func() bool { return l.done.Load() >= goal })
}

// end returns what went wrong, by the argument of the call.
func (l *steadyLoad) end() map[int64]string {
	l.stop()
	l.clients.Wait()
	return l.failuresByArg
}

// heldUpstream keeps each call of the tool "hold" waiting until it is released.
type heldUpstream struct {
	*harness.Upstream

	arrived chan struct{}
	release func()
}

func newHeldUpstream(t *testing.T, name string) *heldUpstream {
	t.Helper()
	released := make(chan struct{})
	u := &heldUpstream{arrived: make(chan struct{}, 64), release: sync.OnceFunc(func() { close(released) })}
	u.Upstream = harness.NewUpstream(t, harness.UpstreamOptions{Name: name, On: map[string]func(*harness.Call){
		wire.MethodCallTool: func(c *harness.Call) {
			if c.Name == "hold" {
				c.Stream("")
				u.arrived <- struct{}{}
				select {
				case <-released:
				case <-c.Gone():
				}
			}
			c.Default()
		},
	}})
	return u
}

// hold returns once the call is under way.
func (u *heldUpstream) hold(t *testing.T, url, arguments string) *harness.Response {
	t.Helper()
	response := harness.CallTool("hold", arguments).Send(t, url).WantStatus(http.StatusOK)
	harness.Receive(t, "the held call", u.arrived)
	return response
}

func listenForTools() *harness.Request {
	return harness.Modern(wire.MethodListen, `{"notifications":{"toolsListChanged":true}}`)
}

// openToolsListen returns a listen stream that has been acknowledged.
func openToolsListen(t *testing.T, request *harness.Request, url string) *harness.Response {
	t.Helper()
	stream := request.Send(t, url).WantStatus(http.StatusOK)
	if first := stream.Next(); first.Method != wire.NotifyAcknowledged {
		t.Fatalf("the stream began with %s", first.Raw)
	}
	return stream
}

func echoThrough(t *testing.T, url string) string {
	t.Helper()
	return harness.CallTool("echo", "{}").Send(t, url).Text()
}
