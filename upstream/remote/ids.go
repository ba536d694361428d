package remote

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// Callers share connections, and most clients number their calls from 0 or 1. If a server repeats a reply,
// only its id can show that it is not the next caller's. So each id gets a tag on its way to the server.
//
// A number stays a number that fits 32 bits, for servers that take no other: tagFlag, then the tag, and then
// the caller's id. Any other id gets a suffix, and so a large number becomes a string.
const (
	idBits, tagBits        = 16, 14
	tagFlag                = 1 << (idBits + tagBits)
	stringMark, numberMark = '~', '#'
	suffixBytes            = len(`~0000"`)
)

// tag sets the ids of one session, or of one call outside a session, apart from the others.
type tag uint16

const (
	// noCall is the tag of no call outside a session.
	noCall tag = 0
	// cancelWithin is how long a call can still be cancelled after its client has hung up.
	cancelWithin = 5 * time.Second
)

// sessionTag is the same on every replica, since a call may be cancelled or resumed at another.
func sessionTag(req *upstream.Request) tag {
	return tag(crc32.ChecksumIEEE([]byte(req.Session.ID)) % (1 << tagBits))
}

func (t tag) addTo(id wire.Value) wire.Value {
	if id.IsString() {
		return fmt.Appendf(nil, `%s%c%04x"`, id[:len(id)-1], stringMark, t)
	}
	if n, err := strconv.ParseUint(string(id), 10, idBits); err == nil {
		return wire.Int(tagFlag | int64(t)<<idBits | int64(n))
	}
	return fmt.Appendf(nil, `"%s%c%04x"`, id, numberMark, t)
}

// cutTag undoes addTo, for an id as a server echoes it.
func cutTag(id wire.Value) (own wire.Value, t tag, found bool) {
	if n, isInt := id.EchoedInt(); isInt && n>>(idBits+tagBits) == 1 {
		return wire.Int(n % (1 << idBits)), tag((n - tagFlag) >> idBits), true
	}
	at := len(id) - suffixBytes
	if !id.IsString() || at <= 0 {
		return id, 0, false
	}
	n, err := strconv.ParseUint(string(id[at+1:len(id)-1]), 16, tagBits)
	switch number := id[1:at]; {
	case err != nil:
	case id[at] == stringMark:
		return append(id[:at:at], '"'), tag(n), true
	case id[at] == numberMark && number.IsNumber() && jsontext.Value(number).IsValid():
		return number, tag(n), true
	}
	return id, 0, false
}

// tagger gives one target's requests their tags.
type tagger struct {
	calls atomic.Uint32

	mu sync.Mutex
	// running has the tags of the legacy calls without a session, which a notification may cancel.
	running map[runningCall][]tag
}

type runningCall struct{ owner, id string }

// apply sets the id and the body that out is sent with. done, unless it is nil, must be called when the call has ended.
func (g *tagger) apply(out *outbound) (done func()) {
	out.shared = true
	switch m := out.Message; {
	case out.IsStanding(): // every event of a listen names its id, and no connection is kept after one
	case out.IsCall():
		var t tag
		if hasSession(out.Request) {
			t = sessionTag(out.Request)
		} else if t = noCall + 1 + tag(g.calls.Add(1)%(1<<tagBits-1)); !out.Modern {
			done = g.note(runningCall{out.Caller.Owner(), string(m.ID)}, t)
		}
		out.id = t.addTo(m.ID)
		out.splice(out.id, "id")
	case out.Method() == wire.NotifyCancelled:
		if id := m.Params.Get("requestId"); id.IsString() || id.IsNumber() {
			out.splice(g.cancelled(out.Request, id), "params", "requestId")
		}
	}
	return done
}

func (g *tagger) note(call runningCall, t tag) (forget func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running == nil {
		g.running = map[runningCall][]tag{}
	}
	g.running[call] = append(g.running[call], t)
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.running[call] = slices.DeleteFunc(g.running[call], func(other tag) bool { return other == t }); len(g.running[call]) == 0 {
			delete(g.running, call)
		}
	}
}

// cancelled returns the id under which the server knows a call. Without a session, it cancels none unless the caller has just one with that id.
func (g *tagger) cancelled(req *upstream.Request, id wire.Value) wire.Value {
	if hasSession(req) {
		return sessionTag(req).addTo(id)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if tags := g.running[runningCall{req.Caller.Owner(), string(id)}]; len(tags) == 1 {
		return tags[0].addTo(id)
	}
	return noCall.addTo(id) // as it came, it could name someone else's
}

// claim is what a response's id says of whom it is for, from best to worst.
type claim uint8

const (
	own claim = iota
	// unnamed is a response with no id, or an error with one that the server made up, as Python's SDK does with "server-error".
	unnamed
	foreign
)

// judge takes an echo in any form that an SDK's client does. isResult is false for an error.
func (o *outbound) judge(id wire.Value, isResult bool) claim {
	_, _, tagged := cutTag(id)
	switch {
	case id.IsNothing():
		return unnamed
	case o.IsCall() && (isEcho(id, o.id) || isEcho(id, o.Message.ID)): // the latter from a server that has one fixed answer
		return own
	case tagged, o.IsCall() && isResult:
		return foreign
	}
	return unnamed
}

func isEcho(echoed, id wire.Value) bool {
	if bytes.Equal(echoed, id) {
		return true
	}
	got, isInt := echoed.EchoedInt()
	want, wantsInt := id.EchoedInt()
	return isInt && wantsInt && got == want || bytes.Equal(echoed.Canonical(), id.Canonical())
}

// withOwnID returns a response under the id that the caller gave.
func (o *outbound) withOwnID(m *wire.Message) *wire.Message {
	if bytes.Equal(m.ID, o.Message.ID) {
		return m
	}
	return m.With(o.Message.ID, "id")
}

func errForeignReply() error {
	return wire.ReasonUpstreamFailed.Refuse("the upstream sent the answer to another request, and not to this one")
}
