package secret

import (
	"bytes"
	"slices"

	"mcp-gateway/internal/wire"
)

// MaskMessage masks a server's message. Errors, tool errors, progress and log messages are prose, and lose
// what is likely a secret. Anything else is data, and loses only what is certainly one.
func (s *Set) MaskMessage(m *wire.Message) *wire.Message {
	if s == nil || m == nil {
		return m
	}
	least := Certain
	if m.Error != nil || m.IsToolError() || m.Kind == wire.Invalid || isProse(m.Method) {
		least = Likely
	}
	found := s.find(m.Raw, least)
	if found == nil {
		return m
	}
	if m.Kind == wire.Invalid {
		return &wire.Message{Raw: appendMasked(nil, m.Raw, found)}
	}
	return wire.ReadExact(appendMasked(nil, m.Raw, inStrings(m.Raw, found)))
}

func isProse(method string) bool {
	return method == wire.NotifyLog || method == wire.NotifyProgress || method == wire.NotifyCancelled
}

// inStrings keeps the spans that can be masked without harm to the message. A password may well
// be "message" or "warning", so keys and the protocol's own values lose only what is certain.
func inStrings(message wire.Value, found []span) (kept []span) {
	var previous wire.Value
	for start, end := message.Token(0); len(found) > 0 && start < len(message); start, end = message.Token(end) {
		token := message[start:end]
		next, _ := message.Token(end)
		isKey := bytes.IndexByte(message[end:next], ':') >= 0
		for ; len(found) > 0 && found[0].start < end; found = found[1:] {
			s := found[0]
			s.start, s.end = max(s.start, start+1), min(s.end, end-1)
			if token.IsString() && s.start < s.end && (s.of.Grade == Certain || !isKey && !isProtocolKey(previous)) {
				kept = append(kept, s)
			}
		}
		if previous = nil; isKey {
			previous = token
		}
	}
	return kept
}

func isProtocolKey(key wire.Value) bool {
	return slices.Contains([]string{"id", "method", "type", "resultType", "level", "mimeType", wire.MetaProgressToken, "requestId"}, key.Str())
}
