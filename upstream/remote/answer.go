package remote

import (
	"bytes"
	"errors"
	"io"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// withOwnResponse gives a call's stream one response, under the call's id. One with another
// id does not end the stream, since the TypeScript and Go clients read on. It counts
// if the stream ends with no better one, since Python's client takes any. Until then
// it is on the lease.
func withOwnResponse(id wire.Value, events upstream.Stream, lease *wire.Lease) upstream.StreamFunc {
	var foreign *wire.Message
	return func() (wire.Event, error) {
		event, err := events.Next()
		switch {
		case foreign != nil && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)):
			event, foreign = wire.MessageEvent(foreign.With(id, "id")), nil
			return event, nil
		case !event.Is(wire.Response):
		case bytes.Equal(event.Message.ID, id):
			foreign = nil
		case event.Message.ID.IsNothing() || isEcho(event.Message.ID, id):
			event.Message, foreign = event.Message.With(id, "id"), nil
		default:
			event.Message, foreign = new(wire.Message), event.Message
			lease.Release()
			lease.Force(len(foreign.Raw))
		}
		return event, err
	}
}

func isEcho(echoed, id wire.Value) bool {
	got, isInt := echoed.EchoedInt()
	want, wantsInt := id.EchoedInt()
	return isInt && wantsInt && got == want || bytes.Equal(echoed.Canonical(), id.Canonical())
}
