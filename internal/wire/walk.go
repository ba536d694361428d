package wire

import "bytes"

// A Value was checked when it was read, so these find their way in it by its brackets and
// quotes alone. On other text they give no error, but they do end, and stay within it.

// Token returns the place of the first token at or after offset: a bracket, a string with its
// quotes, a number or a literal. Colons and commas count as space. Past the last, start is len(v).
func (v Value) Token(offset int) (start, end int) {
	for start = offset; start < len(v) && isSeparator(v[start]); {
		start++
	}
	if start == len(v) {
		return start, start
	}
	switch v[start] {
	case '"':
		return start, stringEnd(v, start)
	case '{', '}', '[', ']':
		return start, start + 1
	}
	for end = start; end < len(v) && !isSeparator(v[end]) && v[end] != '}' && v[end] != ']'; {
		end++
	}
	return start, end
}

func isSeparator(b byte) bool { return b <= ' ' || b == ',' || b == ':' }

// stringEnd returns the offset just past the string that begins at start, or the end of text.
func stringEnd(text []byte, start int) int {
	for end := start + 1; ; {
		quote := bytes.IndexByte(text[end:], '"')
		if quote < 0 {
			return len(text)
		}
		end += quote + 1
		backslashes := 0
		for text[end-2-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return end
		}
	}
}

// next returns the first whole value at or after offset, and its end. It is nil at a closing bracket.
func (v Value) next(offset int) (value Value, end int) {
	start, end := v.Token(offset)
	if start == len(v) || v[start] == '}' || v[start] == ']' {
		return nil, start
	}
	if v[start] == '{' || v[start] == '[' {
		for depth := 1; depth > 0 && end < len(v); end++ {
			switch v[end] {
			case '"':
				end = stringEnd(v, end) - 1
			case '{', '[':
				depth++
			case '}', ']':
				depth--
			}
		}
	}
	return v[start:end:end], end
}

// member is one member of an object, with its place in that object's text.
type member struct {
	name       []byte
	value      Value
	start, end int // from the name's opening quote to the value's end
}

func (v Value) walk(visit func(member) bool) {
	for at := len("{"); v.IsObject(); {
		quoted, nameEnd := v.next(at)
		value, end := v.next(nameEnd)
		if value == nil || !quoted.IsString() {
			return
		}
		name, _ := unquote(quoted)
		if at = end; !visit(member{name, value, nameEnd - len(quoted), end}) {
			return
		}
	}
}

func (v Value) member(key string) (match member, found bool) {
	// Most keys that are looked for are absent, and without escapes that shows at a glance.
	// The end of a long key does as well as all of it, and is converted without an allocation.
	if len(v) <= UncountedBytes && bytes.IndexByte(v, '\\') < 0 && !bytes.Contains(v, []byte(key[max(0, len(key)-32):])) {
		return match, false
	}
	v.walk(func(m member) bool {
		match, found = m, string(m.name) == key
		return !found
	})
	return match, found
}
