package wire

import (
	"bytes"
	"io"
)

// maxKeyBytes is more than any key that a resultEditor looks for.
const maxKeyBytes = 64

// EditResultString passes on a response of any size as it is read, with the string at
// result.key replaced by what edit makes of it. Only that string is held, within limits and on lease.
func EditResultString(response io.Reader, key string, limits Limits, lease *Lease, edit func(Value) Value) io.Reader {
	return &resultEditor{source: response, key: string(String(key)), limits: limits, lease: lease, edit: edit}
}

type resultEditor struct {
	source io.Reader
	key    string // with its quotes
	limits Limits
	lease  *Lease
	edit   func(Value) Value

	ready bytes.Buffer
	err   error

	depth             int
	inString, escaped bool
	// text is the latest string: all of the wanted one, and the start of any other, which may be a key.
	text []byte
	// inResult and wanted say which member's value is being read, at the first and the second level.
	inResult, wanted bool
}

func (e *resultEditor) Read(p []byte) (int, error) {
	for e.ready.Len() == 0 && len(p) > 0 {
		if e.err != nil {
			return 0, e.err
		}
		var n int
		n, e.err = e.source.Read(p)
		for rest := p[:n]; len(rest) > 0; {
			var err error
			if !e.inString {
				rest = e.readStructure(rest)
			} else if rest, err = e.readString(rest); err != nil {
				e.err = err
			}
		}
	}
	return e.ready.Read(p)
}

// readStructure reads up to the start of a string, and returns what follows its quote.
func (e *resultEditor) readStructure(data []byte) (rest []byte) {
	for i, c := range data {
		switch c {
		case '"':
			e.inString, e.text = true, append(e.text[:0], c)
			if e.ready.Write(data[:i]); !e.wanted {
				e.ready.WriteByte(c)
			}
			return data[i+1:]
		case '{', '[':
			e.depth, e.wanted = e.depth+1, false
		case '}', ']':
			e.depth, e.wanted = e.depth-1, false
		case ',':
			e.wanted = false
		case ':':
			if e.depth == 1 {
				e.inResult = string(e.text) == `"result"`
			}
			e.wanted = e.depth == 2 && e.inResult && string(e.text) == e.key
		}
	}
	e.ready.Write(data)
	return nil
}

// readString reads up to the next quote or backslash, and returns what follows.
func (e *resultEditor) readString(data []byte) (rest []byte, err error) {
	end := len(data)
	if e.escaped {
		e.escaped, end = false, 1
	} else if i := bytes.IndexAny(data, `"\`); i >= 0 {
		e.escaped, e.inString, end = data[i] == '\\', data[i] != '"', i+1
	}
	if !e.wanted {
		e.text = append(e.text, data[:min(end, max(maxKeyBytes-len(e.text), 0))]...)
		e.ready.Write(data[:end])
		return data[end:], nil
	}
	if len(e.text)+end > e.limits.MessageBytes {
		return nil, e.limits.TooLarge()
	}
	if err := e.lease.Grow(end); err != nil {
		return nil, err
	}
	if e.text = append(e.text, data[:end]...); !e.inString {
		e.ready.Write(e.edit(e.text))
	}
	return data[end:], nil
}
