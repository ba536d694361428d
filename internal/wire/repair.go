package wire

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
)

// maxBatch keeps a server from making a Message of every few bytes.
const maxBatch = 4096

// Read reads a message from a server, or one that the gateway made, and repairs it
// as Messages does. Of a batch it gives the response, if there is just one. It
// refuses nothing: what is not a JSON-RPC message has the kind Invalid.
func Read(text []byte) *Message {
	m := ReadExact(text)
	if m.Kind != Invalid {
		return m.withoutNulls()
	}
	responses := slices.DeleteFunc(m.Messages(), func(m *Message) bool { return m.Kind != Response })
	if len(responses) != 1 {
		return m
	}
	return responses[0]
}

// Messages returns the JSON-RPC messages in a server's text, or nil. It takes what
// any official SDK's client takes, and gives it in a form that all of them do: with
// no byte order mark, batch, NaN or null member of the envelope. Responses come last,
// since a call's stream ends with one.
func (m *Message) Messages() []*Message {
	if m.Kind != Invalid {
		return []*Message{m.withoutNulls()}
	}
	text := bytes.TrimSpace(bytes.TrimPrefix(m.Raw, []byte(byteOrderMark)))
	if !Value(text).IsObject() && !Value(text).IsArray() {
		return nil
	}
	if m = ReadExact(withFiniteNumbers(text)); m.Kind != Invalid {
		return m.Messages()
	}
	if !isValid(m.Raw) {
		return nil
	}
	var others, responses []*Message
	for element := range m.Raw.Elements() {
		if len(others)+len(responses) == maxBatch {
			return nil
		}
		switch m := ReadExact(element); m.Kind {
		case Invalid:
			return nil
		case Response:
			responses = append(responses, m.withoutNulls())
		default:
			others = append(others, m.withoutNulls())
		}
	}
	return append(others, responses...)
}

// withoutNulls drops envelope members that are null, such as "error":null beside a result.
func (m *Message) withoutNulls() *Message {
	var edited Value
	drop := func(key string, value Value) {
		if value.isNull() {
			edited = edited.Or(m.Raw).Without(key)
		}
	}
	drop("error", m.Error)
	switch {
	case m.Kind != Response:
		drop("id", m.ID)
		drop("result", m.Result)
	case !m.Error.IsNothing():
		drop("result", m.Result)
	case m.Result.IsNothing():
		edited = edited.Or(m.Raw).With(EmptyObject(), "result")
	}
	if m.nullMethod {
		edited = edited.Or(m.Raw).Without("method")
	}
	if m.Kind == Response {
		drop("params", m.Params)
	}
	if edited == nil {
		return m
	}
	return ReadExact(edited)
}

func (v Value) isNull() bool { return v != nil && v.IsNothing() }

// withFiniteNumbers puts null for the NaN and Infinity that Python's json module writes.
func withFiniteNumbers(text []byte) []byte {
	if !bytes.Contains(text, []byte("NaN")) && !bytes.Contains(text, []byte("Infinity")) {
		return text
	}
	finite := make([]byte, 0, len(text)+bytes.Count(text, []byte("NaN")))
	for len(text) > 0 {
		token := text[:1]
		if text[0] == '"' {
			token = text[:stringEnd(text, 0)]
		}
		size := len(token)
		for _, word := range [...]string{"NaN", "Infinity", "-Infinity"} {
			if len(text) >= len(word) && string(text[:len(word)]) == word {
				token, size = []byte("null"), len(word)
			}
		}
		finite, text = append(finite, token...), text[size:]
	}
	return finite
}

func isValid(text []byte) bool {
	s := scan(text)
	defer s.release()
	return len(s.value()) == len(text)
}

// EchoedInt returns the integer that a server means by an id or a progress token
// that it echoes: 7, 7.0 and "7" are all 7.
func (v Value) EchoedInt() (n int64, ok bool) {
	if len(v) > maxPartBytes {
		return 0, false
	}
	f, err := strconv.ParseFloat(strings.TrimSpace(cmp.Or(v.Str(), string(v))), 64)
	if err != nil || f != math.Trunc(f) || math.Abs(f) > maxSafeInteger {
		return 0, false
	}
	return int64(f), true
}
