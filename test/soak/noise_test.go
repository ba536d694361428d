//go:build unix

package soak

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"mcp-gateway/test/harness"
)

const (
	noisySubject = 999
	// noisyCalls is how many it keeps going on each replica, which is over its share of limits.in_flight.
	noisyCalls = 25
)

// noise is a subject that asks for more calls and processes than it may have. The clients
// count any refusal for load as a fault, so they show that it costs them nothing.
type noise struct {
	t        *testing.T
	replicas []*replica
	http     *http.Client

	mu      sync.Mutex
	refused []string
}

func newNoise(t *testing.T, replicas []*replica) *noise {
	return &noise{t: t, replicas: replicas, http: clientOf(noisySubject)}
}

func (n *noise) run(ctx context.Context) {
	defer n.http.CloseIdleConnections()
	var running sync.WaitGroup
	for i := range noisyCalls * len(n.replicas) {
		running.Go(func() {
			url := n.replicas[i%len(n.replicas)].URL
			for turn := 0; ctx.Err() == nil; turn++ {
				if i < len(n.replicas) {
					_, _, _ = harness.Initialize("{}").Via(n.http).Exchange(n.t.Context(), url+"/child/mcp")
				} else {
					n.call(url+"/pool/mcp", fmt.Sprint("noise-", i, "-", turn))
				}
				time.Sleep(50 * time.Millisecond)
			}
		})
	}
	running.Wait()
}

func (n *noise) call(url, marker string) {
	_, messages, _ := harness.CallTool("mark", fmt.Sprintf(`{"text":%q,"ms":1000}`, marker)).Via(n.http).Exchange(n.t.Context(), url)
	for _, m := range messages {
		if m.Result != nil && harness.Failure(m) == nil && harness.Text(m.Result) != marker {
			n.t.Errorf("%s got %.300s", marker, m.Raw)
		}
		if harness.Failure(m).Get("data", "reason").Str() == "overloaded" {
			n.mu.Lock()
			n.refused = append(n.refused, marker)
			n.mu.Unlock()
		}
	}
}

func (n *noise) wantRefusedUnrun(ran map[string]bool) {
	if n.t.Logf("%d calls of the noisy subject were refused", len(n.refused)); len(n.refused) == 0 {
		n.t.Error("the noisy subject never reached its share")
	}
	for _, marker := range n.refused {
		if ran[marker] {
			n.t.Errorf("%s was refused for load, but ran", marker)
		}
	}
}
