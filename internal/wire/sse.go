package wire

import (
	"bytes"
	"errors"
	"io"
	"strings"
)

const (
	byteOrderMark = "\uFEFF"
	// fieldBytes is the room that an event has beside a message of the largest size.
	fieldBytes = 4 << 10
	// Most streams are idle, so a reader's buffer is small between events. It grows while a long one arrives.
	idleBufferBytes, busyBufferBytes = 256, 16 << 10
)

// Event is one server-sent event, or a comment between events.
type Event struct {
	// Fields are the lines other than data, each ending in LF.
	Fields []byte
	// Message is the data, or nil. Its kind is Invalid unless it is JSON-RPC in an
	// event of the type message, since clients ignore the other types.
	Message *Message
}

// MessageEvent returns the event that carries m.
func MessageEvent(m *Message) Event { return Event{Fields: []byte("event: message\n"), Message: m} }

// Is reports whether the event carries a message of the given kind.
func (e Event) Is(kind Kind) bool { return e.Message != nil && e.Message.Kind == kind }

// Field returns the value of the event's id, retry or event field, or "".
func (e Event) Field(name string) string {
	var found []byte
	for line := range bytes.Lines(e.Fields) {
		if field, value := splitField(line[:len(line)-1]); string(field) == name {
			found = value
		}
	}
	return string(found)
}

// WithID returns the event with another id or, for "", with none.
func (e Event) WithID(id string) Event {
	var fields []byte
	if id != "" {
		fields = []byte("id: " + id + "\n")
	}
	for line := range bytes.Lines(e.Fields) {
		if name, _ := splitField(line[:len(line)-1]); string(name) != "id" {
			fields = append(fields, line...)
		}
	}
	e.Fields = fields
	return e
}

// AppendTo appends the event as it goes on the wire, its data on one line.
func (e Event) AppendTo(dst []byte) []byte {
	dst = append(dst, e.Fields...)
	if e.Message != nil {
		dst = append(AppendOneLine(append(dst, "data: "...), e.Message.Raw), '\n')
	}
	return append(dst, '\n')
}

// EventReader splits a stream into events, by the rules of the HTML standard.
type EventReader struct {
	source  io.Reader
	buffer  []byte // what the last read gave
	unread  []byte // the end of buffer
	err     error  // the source's, which follows what is unread
	limits  Limits
	lease   Lease
	started bool // the place for a byte order mark has passed
	ended   bool
	afterCR bool // an LF that comes next ends no line
	// queued are the messages of the last event that are yet to be given, and fields
	// are its own. They go with the last, so that a client resumes after all of them.
	queued []*Message
	fields []byte
}

// NewEventReader reads events from source.
func NewEventReader(source io.Reader, limits Limits) *EventReader {
	return &EventReader{source: source, limits: limits, lease: Lease{Budget: limits.Budget}}
}

// Next returns the next whole event as soon as its last byte has arrived, and each
// message of a batch as an event of its own. At the end of the stream it returns io.EOF,
// and drops an unfinished event unless it holds a whole message, which Go's client takes.
func (r *EventReader) Next() (Event, error) {
	if len(r.queued) > 0 {
		return r.dequeue(), nil
	}
	if r.Release(); len(r.unread) == 0 && cap(r.buffer) != idleBufferBytes {
		r.buffer, r.unread = make([]byte, 0, idleBufferBytes), nil
	}
	fields, data, err := r.event()
	event := Event{Fields: fields}
	if kind := strings.TrimSpace(event.Field("event")); data != nil && (kind == "" || kind == "message") {
		r.queued, r.fields = ReadExact(data).Messages(), fields
	}
	switch {
	case len(r.queued) > 0:
		r.lease.Force((len(r.queued) - 1) * MessageOverhead)
		return r.dequeue(), nil
	case err != nil:
		return Event{}, err
	case data != nil:
		event.Message = &Message{Raw: data}
	}
	return event, nil
}

func (r *EventReader) dequeue() Event {
	m := r.queued[0]
	r.queued[0] = nil // or an edited message would be held twice
	if r.queued = r.queued[1:]; len(r.queued) > 0 {
		return MessageEvent(m)
	}
	event := Event{Fields: r.fields, Message: m}
	r.queued, r.fields = nil, nil
	return event
}

// event reads up to a blank line. With io.EOF it returns what has come so far.
func (r *EventReader) event() (fields, data []byte, err error) {
	// Most events have one line of data, which needs no copy. Only further lines go through a Buffer.
	var others, joined Buffer
	defer others.Free()
	defer joined.Free()
	for !r.ended {
		line, err := r.line(r.limits.MessageBytes + fieldBytes - others.Len() - len(data) - joined.Len())
		if r.ended = errors.Is(err, io.EOF); r.ended && len(line) == 0 {
			break
		} else if err != nil && !r.ended {
			return nil, nil, err
		}
		name, value := splitField(line)
		begun := others.Len() > 0 || data != nil
		if len(line) == 0 && begun {
			break
		}
		switch {
		case len(line) == 0:
		case bytes.HasPrefix(line, []byte(byteOrderMark)):
			// It names no field here, but would at the start of the client's stream.
		case len(name) == 0 && !begun && !r.ended:
			// A comment needs no blank line after it, so none is waited for.
			return append(line, '\n'), nil, nil
		case string(name) != "data":
			others.add(append(line, '\n'))
		case data == nil:
			data = value
		default:
			joined.add(data, []byte{'\n'}, value)
			data = []byte{}
		}
		if len(data)+joined.Len() > r.limits.MessageBytes {
			return nil, nil, r.limits.TooLarge()
		}
	}
	if joined.Len() > 0 {
		data = joined.Take()
	}
	if r.ended {
		err = io.EOF
	}
	return others.Take(), data, err
}

// Release returns the last event's bytes to the budget.
func (r *EventReader) Release() { r.lease.Release() }

func (r *EventReader) line(limit int) ([]byte, error) {
	var pieces Buffer
	defer pieces.Free()
	for {
		if err := r.fill(); err != nil {
			return pieces.Take(), err
		}
		if skipLF := r.afterCR && r.unread[0] == '\n'; skipLF {
			r.afterCR, r.unread = false, r.unread[1:]
			continue
		}
		text, end := cutLine(r.unread)
		r.afterCR = end == '\r'
		if pieces.Len()+len(text) > max(limit, 0) {
			return nil, r.limits.TooLarge()
		}
		if err := r.lease.Grow(len(text)); err != nil {
			return nil, err
		}
		pieces.add(text)
		if r.unread = r.unread[len(text):]; end == 0 {
			continue
		}
		r.unread = r.unread[1:]
		line := pieces.Take()
		if !r.started {
			r.started, line = true, bytes.TrimPrefix(line, []byte(byteOrderMark))
		}
		return line, nil
	}
}

// fill reads more once all is read, into a larger buffer if the last read filled its own.
func (r *EventReader) fill() error {
	for len(r.unread) == 0 {
		if r.err != nil {
			return r.err
		}
		if size := cap(r.buffer); len(r.buffer) == size && size < busyBufferBytes {
			r.buffer = make([]byte, 4*size)
		}
		var n int
		n, r.err = r.source.Read(r.buffer[:cap(r.buffer)])
		r.buffer = r.buffer[:n]
		r.unread = r.buffer
	}
	return nil
}

// cutLine returns the text before the first CR or LF, and that byte, or 0.
func cutLine(buffered []byte) (text []byte, end byte) {
	text = buffered
	for _, lineBreak := range [...]byte{'\n', '\r'} {
		if i := bytes.IndexByte(text, lineBreak); i >= 0 {
			text, end = text[:i], lineBreak
		}
	}
	return text, end
}

// splitField's value is never nil for a line that is not empty.
func splitField(line []byte) (name, value []byte) {
	name, value, found := bytes.Cut(line, []byte{':'})
	if !found {
		return name, line[len(line):]
	}
	return name, bytes.TrimPrefix(value, []byte{' '})
}
