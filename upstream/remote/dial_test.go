package remote

import (
	"context"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// Two callers share one connection for a minute, while every other dial hangs until its timeout.
func TestCallsThatTakeTurnsShareTheirDialsAndOutliveThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newPlainClient(site{url: new(url.URL)})
		var dials atomic.Int64
		client.open = func(context.Context) (*conn, error) {
			dials.Add(1)
			time.Sleep(dialTimeout)
			return nil, context.DeadlineExceeded
		}
		socket, _ := net.Pipe()
		client.idle.put(newConn(socket, func() bool { return true }), time.Hour)
		for range 600 {
			var callers sync.WaitGroup
			for range 2 {
				callers.Go(func() {
					taken, err := client.conn(t.Context())
					if err != nil {
						t.Error(err)
						return
					}
					time.Sleep(49 * time.Millisecond)
					client.idle.put(taken, time.Hour)
				})
			}
			callers.Wait()
		}
		if got := dials.Load(); got > int64(time.Minute/dialTimeout)+1 {
			t.Errorf("%d dials", got)
		}
		time.Sleep(2 * time.Hour) // for the last dial and the sweep
	})
}
