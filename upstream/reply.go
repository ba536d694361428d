package upstream

import (
	"errors"
	"io"
	"net/http"

	"mcp-gateway/internal/wire"
)

// Reply is a server's answer. At most one of Message, Large and Events is set;
// with none, the reply has no body.
type Reply struct {
	Status int
	// Header is the server's own, and may be nil. The front door filters it.
	Header http.Header
	// Session is set when the reply opens a legacy session.
	Session *Session
	// Upstream and Target name where the reply came from.
	Upstream, Target string

	// Message is a JSON reply that is held whole.
	Message *wire.Message
	// Large is a JSON reply that is read as it is relayed, unless a wrapper needs it whole.
	Large io.Reader
	// Events is a stream.
	Events Stream

	// Limits bound Whole.
	Limits  wire.Limits
	onClose []func()
}

// Stream gives events one at a time. Next returns io.EOF after the last, and any
// other error if the stream broke.
type Stream interface {
	Next() (wire.Event, error)
}

// StreamFunc makes a Stream of a function.
type StreamFunc func() (wire.Event, error)

// Next calls f.
func (f StreamFunc) Next() (wire.Event, error) { return f() }

// Accepted is the reply to a notification or a response.
func Accepted() *Reply { return &Reply{Status: http.StatusAccepted} }

// Answered is the reply that carries a legacy response, or a modern result.
func Answered(m *wire.Message) *Reply { return &Reply{Status: http.StatusOK, Message: m} }

// AnsweredModern is the reply that carries a modern response, with the status
// that Streamable HTTP asks for its error.
func AnsweredModern(m *wire.Message) *Reply {
	reply := Answered(m)
	switch m.ErrorCode() {
	case wire.CodeMethodNotFound:
		reply.Status = http.StatusNotFound
	case wire.CodeParseError, wire.CodeInvalidRequest, wire.CodeInvalidParams,
		wire.CodeHeaderMismatch, wire.CodeMissingCapability, wire.CodeUnsupportedVersion:
		reply.Status = http.StatusBadRequest
	}
	return reply
}

// Streamed is the reply that carries events.
func Streamed(events StreamFunc) *Reply { return &Reply{Status: http.StatusOK, Events: events} }

// OnClose has Close call f, after what was registered earlier.
func (r *Reply) OnClose(f func()) {
	if r.onClose == nil {
		r.onClose = make([]func(), 0, 4) // most replies get several
	}
	r.onClose = append(r.onClose, f)
}

// Close frees the reply, and abandons what is unread. It must not run at the
// same time as a read: to interrupt one, end Send's context.
func (r *Reply) Close() {
	hooks := r.onClose
	r.onClose = nil
	for _, hook := range hooks {
		hook()
	}
}

// Whole reads Large into Message, and counts it until the reply closes.
func (r *Reply) Whole() error {
	if r.Large == nil {
		return nil
	}
	lease := &wire.Lease{Budget: r.Limits.Budget}
	r.OnClose(lease.Release)
	text, err := lease.ReadAll(r.Large, r.Limits.MessageBytes)
	if errors.Is(err, wire.ErrOverLimit) {
		return r.Limits.TooLarge()
	}
	if err != nil {
		return err
	}
	r.Message, r.Large = wire.Read(text), nil
	return nil
}

// Edit passes each JSON-RPC message of the reply through edit, whichever form
// the reply has. Where edit returns nil, a stream drops the message. Other text does
// not get past, since a client's parser might find a message in it: such a body is an
// error, and such an event loses its data. After an error the reply is closed.
func (r *Reply) Edit(edit func(*wire.Message) *wire.Message) error {
	err := r.Whole()
	if r.Message != nil && r.Message.Kind == wire.Invalid {
		err = wire.ReasonUpstreamFailed.Refuse("the upstream answered %d with no JSON-RPC response", r.Status)
	}
	if err != nil {
		r.Close()
		return err
	}
	r.editHeld(func(m *wire.Message) *wire.Message {
		if m.Kind == wire.Invalid {
			return new(wire.Message) // some clients take an event's id only with a data field
		}
		return edit(m)
	})
	return nil
}

// EditEvents is Edit for an edit that guards nothing: all but a stream's JSON-RPC messages pass as they are.
func (r *Reply) EditEvents(edit func(*wire.Message) *wire.Message) {
	if r.Events == nil {
		return
	}
	r.editHeld(func(m *wire.Message) *wire.Message {
		if m.Kind == wire.Invalid {
			return m
		}
		return edit(m)
	})
}

// Observe calls see with each JSON-RPC message as it passes. It skips a Large reply.
func (r *Reply) Observe(see func(*wire.Message)) {
	if r.Events != nil {
		r.EditEvents(func(m *wire.Message) *wire.Message { see(m); return m })
	} else if r.Message != nil && r.Message.Kind != wire.Invalid {
		see(r.Message)
	}
}

func (r *Reply) editHeld(edit func(*wire.Message) *wire.Message) {
	if r.Message != nil {
		r.Message = edit(r.Message)
	}
	if events := r.Events; events != nil {
		r.Events = StreamFunc(func() (wire.Event, error) {
			event, err := events.Next()
			if err == nil && event.Message != nil {
				event.Message = edit(event.Message)
			}
			return event, err
		})
	}
}

// Messages returns a function that gives the reply's JSON-RPC messages in turn,
// whichever form the reply has, and then io.EOF.
func (r *Reply) Messages() func() (*wire.Message, error) {
	done := false
	return func() (*wire.Message, error) {
		for r.Events != nil {
			event, err := r.Events.Next()
			if err != nil || event.Message != nil && event.Message.Kind != wire.Invalid {
				return event.Message, err
			}
		}
		if err := r.Whole(); err != nil {
			return nil, err
		}
		if done || r.Message == nil || r.Message.Kind == wire.Invalid {
			return nil, io.EOF
		}
		done = true
		return r.Message, nil
	}
}

// Answer reads up to the reply's response, and drops what comes before it.
func (r *Reply) Answer() (*wire.Message, error) {
	for next := r.Messages(); ; {
		m, err := next()
		if errors.Is(err, io.EOF) {
			return nil, Unanswered()
		}
		if err != nil || m.Kind == wire.Response {
			return m, err
		}
	}
}

// Unanswered is the error for a reply that ended before its response.
func Unanswered() error {
	return wire.ReasonUpstreamFailed.Refuse("the upstream ended its reply without an answer")
}
