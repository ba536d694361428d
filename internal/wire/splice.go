package wire

import (
	"bytes"
	"slices"
)

// With returns a copy of v in which the member at path holds value. Every other
// byte stays as it was. Objects missing on the way are made.
func (v Value) With(value Value, path ...string) Value {
	if len(path) == 0 {
		return value
	}
	start, end, rest := v.locate(path)
	if len(rest) == 0 {
		return slices.Concat(v[:start], value, v[end:])
	}
	before := make(Value, 0, 128) // on the stack
	objects := len(rest)
	if parent := v[start:end]; parent.IsObject() { // the first missing key joins its members
		members := bytes.TrimRight(parent[:len(parent)-1], jsonSpace)
		start, end, objects = start+len(members), start+len(members), objects-1
		if len(members) > 1 {
			before = append(before, ',')
		}
	}
	for i, key := range rest {
		if i >= len(rest)-objects {
			before = append(before, '{')
		}
		before = append(append(before, String(key)...), ':')
	}
	return slices.Concat(v[:start], before, value, bytes.Repeat([]byte{'}'}, objects), v[end:])
}

// WithInPlace is With for text that has just been read, and that nothing else refers to yet.
// It makes no copy if value takes the place of one that is at least as long. v is of no use afterwards.
func (v Value) WithInPlace(value Value, path ...string) Value {
	start, end, rest := v.locate(path)
	if len(rest) > 0 || len(value) > end-start {
		return v.With(value, path...)
	}
	return append(append(v[:start], value...), v[end:]...)
}

// locate follows path as far as it exists. It returns the place of the last value on
// the way, and the keys that are left, so that a splice at any depth makes one copy.
func (v Value) locate(path []string) (start, end int, rest []string) {
	for end = len(v); len(path) > 0; path = path[1:] {
		m, found := v[start:end].member(path[0])
		if !found {
			break
		}
		start, end = start+m.end-len(m.value), start+m.end
	}
	return start, end, path
}

// Without returns v without the member at path.
func (v Value) Without(path ...string) Value {
	start, end, rest := v.locate(path[:len(path)-1])
	if len(rest) > 0 {
		return v
	}
	m, found := v[start:end].member(path[len(path)-1])
	if !found {
		return v
	}
	before, after := bytes.TrimRight(v[:start+m.start], jsonSpace), bytes.TrimLeft(v[start+m.end:], jsonSpace)
	if rest, more := bytes.CutPrefix(after, []byte{','}); more {
		return slices.Concat(before, rest)
	}
	return slices.Concat(bytes.TrimSuffix(before, []byte{','}), after)
}

// WithoutKeys returns an object without the members that have these keys, in one pass. Space between members is lost.
func (v Value) WithoutKeys(keys ...string) Value {
	kept := append(make(Value, 0, len(v)), '{')
	for m := range v.walk {
		if slices.ContainsFunc(keys, func(key string) bool { return key == string(m.name) }) {
			continue
		}
		if len(kept) > 1 {
			kept = append(kept, ',')
		}
		kept = append(kept, v[m.start:m.end]...)
	}
	return append(kept, '}')
}

const jsonSpace = " \t\r\n"

// AppendOneLine appends text with its line breaks turned into spaces. JSON may
// hold them between tokens, where they would end a line of stdio or SSE early
// and let one message carry another.
func AppendOneLine(dst, text []byte) []byte {
	dst = append(dst, text...)
	added := dst[len(dst)-len(text):]
	for _, lineBreak := range [...]byte{'\n', '\r'} {
		for rest := added; ; {
			i := bytes.IndexByte(rest, lineBreak)
			if i < 0 {
				break
			}
			rest[i], rest = ' ', rest[i+1:]
		}
	}
	return dst
}
