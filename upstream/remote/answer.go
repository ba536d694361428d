package remote

import (
	"errors"
	"io"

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
		if event = out.withTaggedID(event); !event.Is(wire.Response) {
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
func (g *tagger) withoutTags(get *outbound, events upstream.Stream) upstream.StreamFunc {
	resumes, inSession := get.Header[wire.HeaderLastEvent] != nil, hasSession(get.Request)
	ours := get.streamOf
	if inSession {
		ours = g.sessionTag(get.Request)
	}
	return func() (wire.Event, error) {
		event, err := events.Next()
		// The SDKs store every session's own stream under one name, so whoever resumed theirs would get everyone's.
		if g.strangers && !resumes {
			event = event.WithID("")
		}
		if event = get.withTaggedID(event); event.Message == nil {
			return event, err
		}
		unowned := g.strangers && !inSession // nothing but a tag says whose a message is
		if !event.Is(wire.Response) {
			if unowned {
				event.Message = changeNotice(event.Message, get.Derived)
			}
			return event, err
		}
		switch id, t, tagged := cutTag(event.Message.ID); {
		case unowned && (!resumes || t != ours), tagged && inSession && t != ours, tagged && !inSession && !resumes:
			event.Message = new(wire.Message)
		case tagged:
			event.Message = event.Message.With(id, "id")
		}
		return event, err
	}
}

// withTaggedID has an event's id name its call, so that a GET that resumes from it gets no other call's response.
func (o *outbound) withTaggedID(event wire.Event) wire.Event {
	if o.streamOf == noCall {
		return event
	}
	if id := event.Field("id"); id != "" {
		return event.WithID(o.streamOf.addTo(wire.String(id)).Str())
	}
	return event
}

// resumeTagged undoes withTaggedID, for a GET's Last-Event-ID.
func (o *outbound) resumeTagged() {
	if id, t, tagged := cutTag(wire.String(o.Header.Get(wire.HeaderLastEvent))); tagged {
		o.Request, o.streamOf = o.Clone(), t
		o.Header.Set(wire.HeaderLastEvent, id.Str())
	}
}

// changeNotice returns the part of m that is for everyone: that a list has changed. A resource's URI shows
// what someone follows, so it is only for the gateway's own stream, which tells none but the subscribers.
func changeNotice(m *wire.Message, onOwnStream bool) *wire.Message {
	switch uri := m.Params.Get("uri"); {
	case wire.AllLists().Admits(m):
		return wire.NewRequest(nil, m.Method, nil)
	case onOwnStream && m.Method == wire.NotifyResourceUpdated && uri.IsString():
		return wire.NewRequest(nil, m.Method, wire.Object{"uri": uri}.Value())
	}
	return new(wire.Message)
}
