package wire

// NestsDeeper reports whether v has more than limit levels of objects and arrays.
func (v Value) NestsDeeper(limit int) bool { return nestsDeeper(v, limit) }
