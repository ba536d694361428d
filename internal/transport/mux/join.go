package mux

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"mcp-gateway/internal/wire"
)

// joiner finds the messages among a server's lines. It puts together those that are
// spread over several, as indented JSON is, which the Go SDK's client accepts.
type joiner struct {
	limit  int
	onText func(line []byte)

	held  []byte // the lines of a value that has begun
	depth int    // its brackets that are still open
}

// add returns the messages that a line holds or completes.
func (j *joiner) add(line *wire.Message) []*wire.Message {
	messages := line.Messages()
	// Within a value, a line may look like a message. One that says it is shows that
	// what is held was only text.
	if messages != nil && (j.held == nil || messages[0].Raw.Get("jsonrpc") != nil) {
		j.flush()
		return messages
	}
	if j.held == nil && !beginsValue(line.Raw) {
		j.onText(line.Raw)
		return nil
	}
	j.held = append(append(j.held, line.Raw...), '\n')
	if j.depth += opened(line.Raw); j.depth > 0 && len(j.held) <= j.limit {
		return nil
	}
	if messages = wire.ReadExact(j.held).Messages(); messages != nil {
		j.held = nil
	}
	j.flush()
	return messages
}

// flush passes on what is held as text.
func (j *joiner) flush() {
	for line := range bytes.Lines(j.held) {
		j.onText(line[:len(line)-1])
	}
	j.held, j.depth = nil, 0
}

func beginsValue(line wire.Value) bool {
	if !line.IsObject() && !line.IsArray() {
		return false
	}
	_, err := jsontext.NewDecoder(bytes.NewBuffer(line)).ReadValue()
	return errors.Is(err, io.ErrUnexpectedEOF)
}

// opened counts the brackets that a line opens, less those that it closes. No string spans lines.
func opened(line []byte) (count int) {
	for i, quoted := 0, false; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{', c == '[':
			count++
		case c == '}', c == ']':
			count--
		}
	}
	return count
}
