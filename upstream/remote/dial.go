package remote

import "context"

// maxSpareDials bounds the dials that go on for later calls.
const maxSpareDials = 64

// dialling is a connection that is being opened. conn and err are settled when done is closed.
type dialling struct {
	cancel context.CancelFunc
	done   chan struct{}
	conn   *conn
	err    error
}

// conn returns an idle connection, or else a new one or one that comes free, whichever is
// first. A server that serves one connection at a time shakes no hands while that one is open.
func (c *plainClient) conn(ctx context.Context) (*conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if idle := c.idle.take(); idle != nil {
		return idle, nil
	}
	for d := c.beginDial(ctx); ; {
		select {
		case <-d.done:
			return d.conn, d.err
		case <-c.idle.freed:
			if idle := c.idle.take(); idle != nil {
				go c.keepSpare(d)
				return idle, nil
			}
		case <-ctx.Done():
			d.cancel()
			go c.keepSpare(d)
			return nil, ctx.Err()
		}
	}
}

// beginDial uses a goroutine also because dialling takes more stack than the rest of a
// call, and the caller's would keep that stack for as long as its stream lasts.
func (c *plainClient) beginDial(ctx context.Context) *dialling {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	d := &dialling{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(d.done)
		defer cancel()
		d.conn, d.err = c.open(ctx)
	}()
	return d
}

// keepSpare lets the connections grow in number even where a handshake takes longer than a call.
func (c *plainClient) keepSpare(d *dialling) {
	defer c.spareDials.Add(-1)
	if c.spareDials.Add(1) > maxSpareDials {
		d.cancel()
	}
	if <-d.done; d.err == nil {
		c.idle.put(d.conn, c.idleTimeout)
	}
}
