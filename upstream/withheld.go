package upstream

import "strings"

// Withheld is a set of upstreams' names: those of which the rules allow a caller nothing.
// Equal sets are equal strings, so it can be part of a key. The zero value is empty.
type Withheld string

// Withhold returns the set of these names, which must be sorted.
func Withhold(names []string) Withheld { return Withheld(strings.Join(names, "\x00")) }

// Has reports whether the upstream is in the set.
func (w Withheld) Has(upstream string) bool {
	if w == "" {
		return false
	}
	for name := range strings.SplitSeq(string(w), "\x00") {
		if name == upstream {
			return true
		}
	}
	return false
}
