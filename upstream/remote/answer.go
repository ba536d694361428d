package remote

import (
	"errors"
	"io"
	"strings"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// withOwnResponse gives a call's stream one response, under the caller's id. One for another request
// is dropped, and does not end the stream, since the TypeScript and Go clients read on.
func withOwnResponse(out *outbound, events *eventStream) upstream.StreamFunc {
	sawForeign := false
	return func() (wire.Event, error) {
		event, err := events.Next()
		if sawForeign && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) {
			return event, errForeignReply()
		}
		if !event.Is(wire.Response) {
			return event, err
		}
		claim := out.judge(event.Message.ID, event.Message.Result != nil)
		if sawForeign = claim == foreign; sawForeign {
			event.Message = new(wire.Message)
		} else {
			event.Message = out.withOwnID(event.Message)
		}
		events.answered = claim == own && !out.IsStanding()
		return event, err
	}
}

// withoutTags gives the responses on a GET stream the ids that the client knows, and drops those of other clients.
func (g *tagger) withoutTags(get *upstream.Request, events upstream.Stream) upstream.StreamFunc {
	resumes, inSession := get.Header[wire.HeaderLastEvent] != nil, hasSession(get)
	var ours tag
	if inSession {
		ours = g.sessionTag(get)
	}
	return func() (wire.Event, error) {
		event, err := events.Next()
		// The SDKs store every session's own stream under one name, so whoever resumed theirs would get everyone's.
		if g.strangers && !resumes {
			event = event.WithID("")
			if m := event.Message; m != nil && !inSession && !strings.HasSuffix(m.Method, "/list_changed") { // nothing says whose it is
				event.Message = new(wire.Message)
			}
		}
		if !event.Is(wire.Response) {
			return event, err
		}
		switch id, t, tagged := cutTag(event.Message.ID); {
		case !tagged:
		case inSession && t == ours, !inSession && resumes:
			event.Message = event.Message.With(id, "id")
		default:
			event.Message = new(wire.Message)
		}
		return event, err
	}
}
