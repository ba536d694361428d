package stdio

import (
	"bytes"
	"regexp"
	"slices"

	"mcp-gateway/internal/wire"
)

// edgeBytes is how much is kept of each end of a message past the limit.
const edgeBytes = 256

// OversizeError stands for a message that was skipped for its size.
type OversizeError struct {
	// ID is set if it stood at either end, which is where every SDK puts it.
	ID wire.Value
	// IsResponse is a guess, from the members at the ends.
	IsResponse bool
}

func (*OversizeError) Error() string { return "a message is over the size limit" }

// bounded keeps what is written to it or, past the limit, only the two ends of that.
type bounded struct {
	limit, size int
	kept        []byte
}

func (b *bounded) isOver() bool { return b.size > b.limit }

func (b *bounded) Write(p []byte) (int, error) {
	b.kept = append(b.kept, p...)
	if b.size += len(p); b.isOver() && len(b.kept) > 2*edgeBytes {
		b.kept = slices.Concat(b.kept[:edgeBytes], b.kept[len(b.kept)-edgeBytes:])
	}
	return len(p), nil
}

func (b *bounded) oversize() *OversizeError {
	const (
		other = `\s*"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*`
		id    = `\s*"id"\s*:\s*(-?(?:0|[1-9]\d*)|"[ !#-\[\]-~]*")\s*`
	)
	head, tail := b.kept[:min(edgeBytes, len(b.kept))], b.kept[max(0, len(b.kept)-edgeBytes):]
	found := regexp.MustCompile(`^\s*\{(?:` + other + `,)*` + id + `,`).FindSubmatch(head)
	if found == nil {
		found = regexp.MustCompile(`,` + id + `(?:,` + other + `)*\}\s*$`).FindSubmatch(tail)
	}
	answers := regexp.MustCompile(`^\s*\{(?:(?:` + other + `|` + id + `),)*\s*"(?:result|error)"`)
	e := &OversizeError{IsResponse: answers.Match(head)}
	if found != nil {
		e.ID = bytes.Clone(found[1])
	}
	return e
}
