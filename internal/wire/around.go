package wire

// Around returns the text of v before and after the value at path, which must exist.
// It lets a large message be sent with another value there, and no copy.
func (v Value) Around(path ...string) (before, after []byte) {
	start, end, _ := v.locate(path)
	return v[:start], v[end:]
}

// CutMember finds a member in head, which is only the beginning of an object and need not be valid.
// The value is nil unless head goes on past it.
func CutMember(head []byte, key string) (before []byte, value Value, after []byte) {
	for m := range Value(head).walk {
		if string(m.name) == key && m.end < len(head) && isValid(m.value) {
			return head[:m.end-len(m.value)], m.value, head[m.end:]
		}
	}
	return head, nil, nil
}
