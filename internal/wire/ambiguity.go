package wire

import "slices"

// AmbiguousKey returns the first of keys that an object holds twice, or in another
// case, so that parsers would disagree on its value. It returns "" if there is none.
func (v Value) AmbiguousKey(keys ...string) (ambiguous string) {
	seen := make([]bool, len(keys))
	v.walk(func(m member) bool {
		for i, key := range keys {
			exact := string(m.name) == key
			if exact && seen[i] || isCaseVariant(m.name, key) {
				ambiguous = key
			}
			seen[i] = seen[i] || exact
		}
		return ambiguous == ""
	})
	return ambiguous
}

// WithOne returns an object in which key can be read in only one way, which is the
// SDKs' way: the last of its values counts, and none in another case.
func (v Value) WithOne(key string) Value {
	if v.AmbiguousKey(key) == "" {
		return v
	}
	var others []Value
	var last Value
	v.walk(func(m member) bool {
		if string(m.name) == key {
			last = v[m.start:m.end]
		} else if !isCaseVariant(m.name, key) {
			others = append(others, v[m.start:m.end])
		}
		return true
	})
	if last != nil {
		others = slices.Insert(others, 0, last)
	}
	object := Array(others...) // members are joined as elements are
	object[0], object[len(object)-1] = '{', '}'
	return object
}
