package wire

// AmbiguousKey returns the first of keys that an object holds twice, or in another
// case, so that parsers would disagree on its value. It returns "" if there is none.
func (v Value) AmbiguousKey(keys ...string) string {
	seen := make([]bool, len(keys))
	for m := range v.walk {
		for i, key := range keys {
			exact := string(m.name) == key
			if exact && seen[i] || isCaseVariant(m.name, key) {
				return key
			}
			seen[i] = seen[i] || exact
		}
	}
	return ""
}

// WithOne returns an object in which key can be read in only one way, which is the
// SDKs' way: the last of its values counts, and none in another case.
func (v Value) WithOne(key string) Value {
	if v.AmbiguousKey(key) == "" {
		return v
	}
	var last Value
	for m := range v.walk {
		if string(m.name) == key {
			last = v[m.start:m.end]
		}
	}
	object := append(append(make(Value, 0, len(v)), '{'), last...)
	for m := range v.walk {
		if string(m.name) != key && !isCaseVariant(m.name, key) {
			if len(object) > 1 {
				object = append(object, ',')
			}
			object = append(object, v[m.start:m.end]...)
		}
	}
	return append(object, '}')
}
