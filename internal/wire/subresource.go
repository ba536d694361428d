package wire

import (
	"iter"
	"net/url"
	"strings"
)

// maxEnclosing bounds the work that one URI of a server's can cause.
const maxEnclosing = 128

// Enclosing yields uri, and each URI that it is a sub-resource of: its beginnings
// that end in a slash, or that a slash, a query or a fragment follows. A path with
// a ".." segment may lead out of those, so it yields only itself.
func Enclosing(uri string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !yield(uri) || climbs(uri) {
			return
		}
		for end, count := 1, 0; end < len(uri) && count < maxEnclosing; end++ {
			if next := uri[end]; uri[end-1] != '/' && next != '/' && next != '?' && next != '#' {
				continue
			}
			if count++; !yield(uri[:end]) {
				return
			}
		}
	}
}

func climbs(uri string) bool {
	if end := strings.IndexAny(uri, "?#"); end >= 0 {
		uri = uri[:end]
	}
	if decoded, err := url.PathUnescape(uri); err == nil {
		uri = decoded
	}
	for segment := range strings.FieldsFuncSeq(uri, func(r rune) bool { return r == '/' || r == '\\' }) {
		if segment == ".." {
			return true
		}
	}
	return false
}
