package child

import (
	"context"
	"strconv"
	"time"

	"mcp-gateway/internal/base/backoff"
	"mcp-gateway/internal/wire"
)

const (
	firstDelay = 100 * time.Millisecond
	maxDelay   = 30 * time.Second
	// A caller waits out a delay up to maxWait, and is refused during a longer one.
	maxWait = time.Second
	// A process that has run this long starts the count afresh.
	steadyTime = 10 * time.Second
)

// failures space out the starts of a server that keeps failing.
type failures struct {
	pauses backoff.Backoff
	until  time.Time
	cause  error
}

// fail notes how an instance ended, unless it was the gateway that ended it.
func (b *failures) fail(in *instance) {
	failure, failed := in.failure()
	if !failed {
		return
	}
	if b.cause == nil || failure.at.Sub(in.started) > steadyTime {
		b.pauses, b.until = backoff.Backoff{Min: firstDelay, Max: maxDelay}, failure.at // one failure costs no wait
	} else {
		b.until = failure.at.Add(b.pauses.Next())
	}
	b.cause = failure
}

// wait returns when the next start is due, or refuses.
func (b *failures) wait(ctx context.Context) error {
	left := time.Until(b.until)
	if left <= 0 {
		return nil
	}
	if left > maxWait {
		seconds, last := int(left/time.Second)+1, wire.AsRefusal(b.cause)
		return wire.ReasonUpstreamUnavailable.Refuse("%s, and keeps failing: the next start is in %d s", last.Text, seconds).
			Because(last.Cause).WithHeader("Retry-After", strconv.Itoa(seconds)).BeforeSending()
	}
	backoff.Sleep(ctx, left)
	return context.Cause(ctx)
}

// awaitTurn returns when a process may be started.
func (s *Server) awaitTurn(ctx context.Context) error {
	s.mu.Lock()
	b := s.failures
	s.mu.Unlock()
	return b.wait(ctx)
}
