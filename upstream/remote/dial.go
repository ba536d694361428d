package remote

import "context"

// dialling is a connection that is being opened. conn and err are settled when done is closed.
type dialling struct {
	cancel context.CancelFunc
	done   chan struct{}
	conn   *conn
	err    error
	// inherited means that another call began it, so it may have little time left.
	inherited bool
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
	var d *dialling
	select {
	case d = <-c.spareDials: // so there are no more dials than there were calls at once
		d.inherited = true
	default:
		d = c.beginDial(ctx)
	}
	for {
		select {
		case <-d.done:
			if d.err == nil || !d.inherited {
				return d.conn, d.err
			}
			d = c.beginDial(ctx)
		case <-c.idle.freed:
			if idle := c.idle.take(); idle != nil {
				go c.leave(d, c.spareDials)
				return idle, nil
			}
		case <-ctx.Done():
			d.cancel()
			go c.leave(d, nil)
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

// leave passes a dial on to an heir, or keeps its connection. So the connections
// grow in number even where a handshake takes longer than a call.
func (c *plainClient) leave(d *dialling, heirs chan<- *dialling) {
	select {
	case heirs <- d:
	case <-d.done:
		if d.err == nil {
			c.idle.put(d.conn, c.idleTimeout)
		}
	}
}
