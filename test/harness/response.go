package harness

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
)

// Response is a reply, read as far as the test asks. A method that cannot give
// what it promises fails the test.
type Response struct {
	Status int
	Header http.Header

	t      testing.TB
	closer io.Closer
	source *bufio.Reader
	seen   strings.Builder
	answer *wire.Message
}

// Event is a server-sent event or a comment. A JSON reply counts as one event.
type Event struct {
	ID, Type, Data string
	IsComment      bool
}

func newResponse(t testing.TB, raw *http.Response) *Response {
	r := &Response{Status: raw.StatusCode, Header: raw.Header, t: t, closer: raw.Body}
	r.source = bufio.NewReader(io.TeeReader(raw.Body, &r.seen))
	return r
}

// IsStream reports whether the reply is SSE.
func (r *Response) IsStream() bool {
	return strings.HasPrefix(r.Header.Get("Content-Type"), wire.MediaEvents)
}

// Close disconnects.
func (r *Response) Close() { _ = r.closer.Close() }

// Event returns the next event or comment, or io.EOF after the last. Half an
// event is io.ErrUnexpectedEOF. It shares no code with the gateway's reader.
func (r *Response) Event() (Event, error) {
	if !r.IsStream() {
		text, err := io.ReadAll(r.source)
		if err == nil && len(text) == 0 {
			err = io.EOF
		}
		return Event{Data: string(text)}, err
	}
	var event Event
	var data []string
	for begun := false; ; begun = true {
		line, err := r.source.ReadString('\n')
		if errors.Is(err, io.EOF) && (begun || line != "") {
			err = io.ErrUnexpectedEOF
		}
		if line = strings.TrimRight(line, "\r\n"); err != nil || line == "" {
			event.Data = strings.Join(data, "\n")
			return event, err
		}
		name, value, _ := strings.Cut(line, ":")
		event.IsComment = name == "" && (event.IsComment || !begun)
		switch value = strings.TrimPrefix(value, " "); name {
		case "id":
			event.ID = value
		case "event":
			event.Type = value
		case "data":
			data = append(data, value)
		}
	}
}

func (r *Response) message() (*wire.Message, error) {
	for {
		event, err := r.Event()
		if err != nil {
			return nil, err
		}
		if event.Data != "" {
			m := wire.Read([]byte(event.Data))
			if m.Kind == wire.Response {
				r.answer = m
			}
			return m, nil
		}
	}
}

func (r *Response) rest() (messages []*wire.Message, err error) {
	for {
		m, err := r.message()
		if errors.Is(err, io.EOF) {
			return messages, nil
		}
		if err != nil {
			return messages, err
		}
		messages = append(messages, m)
	}
}

// Next returns the next message.
func (r *Response) Next() *wire.Message {
	r.t.Helper()
	m, err := r.message()
	if err != nil {
		r.t.Fatalf("no further message: %v; status %d, body %.2000q", err, r.Status, r.seen.String())
	}
	return m
}

// Rest returns the messages up to the reply's end, which must be a clean one.
func (r *Response) Rest() []*wire.Message {
	r.t.Helper()
	messages, err := r.rest()
	if err != nil {
		r.t.Fatalf("the reply broke off: %v; status %d, body %.2000q", err, r.Status, r.seen.String())
	}
	return messages
}

// Body reads to the reply's end, and returns all of it from its start.
func (r *Response) Body() string {
	r.t.Helper()
	r.Rest()
	return r.seen.String()
}

// Answer reads up to the JSON-RPC response, and returns it.
func (r *Response) Answer() *wire.Message {
	r.t.Helper()
	for r.answer == nil {
		r.Next()
	}
	return r.answer
}

// Result returns the answer's result. An error fails the test, and so does a refusal in band.
func (r *Response) Result() wire.Value {
	r.t.Helper()
	if answer := r.Answer(); r.Status != http.StatusOK || Failure(answer) != nil {
		r.t.Fatalf("want a result, got status %d and %.2000s", r.Status, answer.Raw)
	}
	return r.answer.Result
}

// Text returns the text in a tool's result.
func (r *Response) Text() string {
	r.t.Helper()
	return Text(r.Result())
}

// Text joins the text content of a tool's result.
func Text(result wire.Value) string {
	var text strings.Builder
	for content := range result.Get("content").Elements() {
		text.WriteString(content.Get("text").Str())
	}
	return text.String()
}

// WantStatus fails the test unless the reply has the status.
func (r *Response) WantStatus(status int) *Response {
	r.t.Helper()
	if r.Status != status {
		event, _ := r.Event()
		r.t.Fatalf("want status %d, got %d and %.2000s", status, r.Status, event.Data)
	}
	return r
}

// IsAdmitted reports whether the reply is a result, or a stream, which it leaves unread.
func (r *Response) IsAdmitted() bool {
	r.t.Helper()
	return r.Status == http.StatusOK && (r.IsStream() || Failure(r.Answer()) == nil)
}

// WantAdmitted fails the test unless IsAdmitted.
func (r *Response) WantAdmitted() {
	r.t.Helper()
	if !r.IsAdmitted() {
		r.t.Fatalf("want a result or a stream, got status %d and %.2000s", r.Status, r.Body())
	}
}

// WantInBand fails the test unless the gateway refused for the reason under status 200, as it
// does by default: in a tool's result, or as an error. It returns the error's message.
func (r *Response) WantInBand(reason string) string {
	r.t.Helper()
	answer := r.WantStatus(http.StatusOK).Answer()
	failure := Failure(answer)
	if failure.Get("data", "reason").Str() != reason {
		r.t.Fatalf("want a refusal for %s, got %.2000s", reason, answer.Raw)
	}
	return failure.Get("message").Str()
}

// Failure returns a response's error, or the one that a tool's result stands for.
func Failure(answer *wire.Message) wire.Value {
	return answer.Error.Or(answer.Result.Get("_meta", wire.MetaError))
}

// WantRefusal fails the test unless the gateway refused with the status, which
// is 200 within a stream, and the reason. It returns the error's message.
func (r *Response) WantRefusal(status int, reason string) string {
	r.t.Helper()
	answer := r.WantStatus(status).Answer()
	if answer.Error.Get("data", "reason").Str() != reason {
		r.t.Fatalf("want a refusal for %s, got %.2000s", reason, answer.Raw)
	}
	return answer.Error.Get("message").Str()
}
