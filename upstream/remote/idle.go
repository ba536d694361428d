package remote

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// idleConns is a stack, so that connections a burst left behind grow old and go.
type idleConns struct {
	// freed receives a value when there may be a connection to take.
	freed chan struct{}

	mu      sync.Mutex
	conns   []*conn
	sweeper *time.Timer // set while a sweep is due
}

// take returns a connection that the server has neither closed nor written to.
func (p *idleConns) take() *conn {
	for {
		c := p.pop()
		if c == nil || time.Until(c.expires) > 0 && c.isQuiet() {
			return c
		}
		c.close()
	}
}

func (p *idleConns) pop() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.conns) - 1
	if last < 0 {
		return nil
	}
	c := p.conns[last]
	if p.conns = slices.Delete(p.conns, last, last+1); last > 0 {
		p.announce() // one value may have stood for several connections
	}
	return c
}

func (p *idleConns) announce() {
	select {
	case p.freed <- struct{}{}:
	default:
	}
}

func (p *idleConns) put(c *conn, idleFor time.Duration) {
	c.expires = time.Now().Add(idleFor)
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.conns) == maxIdleConns {
		c.close()
		return
	}
	p.conns = append(p.conns, c)
	p.announce()
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(idleFor, p.sweep)
	}
}

func (p *idleConns) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = slices.DeleteFunc(p.conns, func(c *conn) bool {
		expired := time.Until(c.expires) <= 0
		if expired {
			c.close()
		}
		return expired
	})
	p.sweeper = nil
	if len(p.conns) > 0 {
		p.sweeper = time.AfterFunc(time.Until(p.conns[0].expires), p.sweep)
	}
}

func (p *idleConns) closeAll() {
	for c := p.pop(); c != nil; c = p.pop() {
		c.close()
	}
}

// idleLimit shortens limit to end before the server's Keep-Alive timeout does.
func idleLimit(header http.Header, limit time.Duration) time.Duration {
	for _, value := range header["Keep-Alive"] {
		for parameter := range strings.SplitSeq(strings.ToLower(value), ",") {
			text, found := strings.CutPrefix(strings.TrimSpace(parameter), "timeout=")
			if seconds, err := strconv.ParseUint(text, 10, 16); found && err == nil {
				timeout := time.Duration(seconds) * time.Second
				limit = min(limit, max(timeout-time.Second, timeout/2, time.Millisecond))
			}
		}
	}
	return limit
}
