// Package sessions keeps count of the use of the legacy sessions that the gateway runs
// for a server, to end those that are idle and to choose the one that gives way.
package sessions

import (
	"sync"
	"time"

	"mcp-gateway/internal/wire"
)

// Usage is the part of a session that says how busy it is. The lock given to Watch guards it.
type Usage struct {
	Calls, Streams int

	lastUsed time.Time
	limit    func() time.Duration
	timer    *time.Timer // nil unless it is watched
}

// Watch calls expire, with mu held, once the session has been idle for as long as limit says.
func (u *Usage) Watch(mu sync.Locker, limit func() time.Duration, expire func()) {
	u.lastUsed, u.limit = time.Now(), limit
	u.timer = time.AfterFunc(limit(), func() {
		mu.Lock()
		defer mu.Unlock()
		if u.timer != nil && u.IsIdle() && time.Since(u.lastUsed) >= limit() {
			expire()
		}
	})
}

// Unwatch is for a session that has ended.
func (u *Usage) Unwatch() {
	u.timer.Stop()
	u.timer = nil
}

// Add changes the count of calls or of streams, and restarts the idle time.
func (u *Usage) Add(count *int, change int) {
	*count += change
	if u.lastUsed = time.Now(); u.timer != nil {
		u.timer.Reset(u.limit())
	}
}

// IsIdle reports whether the session has no call and no stream.
func (u *Usage) IsIdle() bool { return u.Calls+u.Streams == 0 }

// IsIdlerThan puts a session with an open stream last, since its client is still there.
func (u *Usage) IsIdlerThan(other *Usage) bool {
	if listening := u.Streams > 0; listening != (other.Streams > 0) {
		return !listening
	}
	return u.lastUsed.Before(other.lastUsed)
}

// Ended is the error for a call that was in flight when its session ended. It is
// not "unknown session", which would say that the call is safe to send again.
func Ended(why string) *wire.Refusal {
	return wire.ReasonUpstreamFailed.Refuse("the session has ended: %s", why)
}

// Required is the error for a legacy request that names no session.
func Required() error {
	return wire.ReasonInvalidMessage.Refuse("this server needs a session: send initialize first, and then its %s", wire.HeaderSession).BeforeSending()
}
