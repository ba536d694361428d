package auth

import "mcp-gateway/internal/wire"

// ambiguousKey returns a key that the filter reads and that a client's parser might
// read another way, and so see what the filter did not. It returns "" if there is none.
func ambiguousKey(m *wire.Message) string {
	if key := m.Raw.AmbiguousKey("result", "method", "params"); key != "" {
		return key
	}
	if m.Method == wire.NotifyResourceUpdated {
		if key := m.Params.AmbiguousKey("uri"); key != "" {
			return key
		}
	}
	keys := []string{"cacheScope", "completion"}
	for _, list := range wire.Lists() {
		keys = append(keys, list.Field)
	}
	if key := m.Result.AmbiguousKey(keys...); key != "" {
		return key
	}
	for field, value := range m.Result.Members() {
		if key := ambiguousKeyIn(field, value); key != "" {
			return key
		}
	}
	return ""
}

func ambiguousKeyIn(field string, value wire.Value) string {
	if field == "completion" {
		return value.AmbiguousKey("values", "total")
	}
	for _, list := range wire.Lists() {
		if list.Field != field {
			continue
		}
		for item := range value.Elements() {
			if key := item.AmbiguousKey(list.Key); key != "" {
				return key
			}
		}
	}
	return ""
}

// refuseAmbiguous returns the error that takes a response's place. Any other message is dropped.
func refuseAmbiguous(m *wire.Message, key string) *wire.Message {
	if m.Kind != wire.Response {
		return nil
	}
	_, answer := wire.ReasonUpstreamFailed.Refuse(
		"the upstream's reply has the key %s twice or in another case, so the access rules cannot be applied to it", wire.Quote(key)).Answer(m.ID)
	return answer
}
