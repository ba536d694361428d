package proxy

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"mcp-gateway/internal/base/replica"
	"mcp-gateway/internal/base/seal"
	"mcp-gateway/internal/wire"
	"mcp-gateway/origin"
	"mcp-gateway/upstream"
)

// headerRelay carries an envelope to a replica. In the reply, it says that a replica opened it.
const headerRelay = "Mcp-Gateway-Relay"

// envelope is what one replica tells another of a request. The token is in it so that a
// stranger who has come to have a dead replica's address cannot read it.
type envelope struct {
	Authorization []string        `json:"a,omitzero"`
	Peer          netip.Addr      `json:"p"`
	Listener      origin.Listener `json:"l"`
	TLS           bool            `json:"s,omitzero"`
	Body          []byte          `json:"b"` // its SHA-256
	Expires       int64           `json:"e"`
}

func (x *exchange) envelopeBinding(to string) []string {
	binding := []string{"relay", to, x.Verb, x.Endpoint}
	for _, name := range [...]string{wire.HeaderSession, wire.HeaderClient, wire.HeaderLastEvent, "X-Forwarded-For"} {
		binding = append(binding, strings.Join(x.r.Header[name], "\n"))
	}
	return binding
}

func (x *exchange) body() []byte {
	if x.Message == nil {
		return nil
	}
	return x.Message.Raw
}

// openEnvelope makes a relayed request look as it did to the replica that first had it.
func (x *exchange) openEnvelope() error {
	if x.r.Header[headerRelay] == nil {
		return nil
	}
	sealed := x.r.Header.Get(headerRelay)
	var e envelope
	ok := x.settings.Replicas != nil
	if ok {
		e, ok = seal.Open[envelope](x.settings.Keys, sealed, x.envelopeBinding(x.settings.Replicas.URL)...)
	}
	if !ok || time.Now().Unix() > e.Expires || !x.settings.Replicas.IsFirstUse(sealed) {
		return badEnvelope()
	}
	x.out.w.Header().Set(headerRelay, "opened")
	x.r = x.r.Clone(x.r.Context())
	x.r.Header.Del(headerRelay)
	if x.r.Header["Authorization"], x.r.TLS = e.Authorization, nil; e.TLS {
		x.r.TLS = new(tls.ConnectionState)
	}
	x.fromReplica, x.listener, x.peer, x.Header = &e, e.Listener, e.Peer, x.r.Header
	x.Client = x.clientAddress()
	return nil
}

// checkEnvelope keeps an envelope from vouching for another body than its own.
func (x *exchange) checkEnvelope() error {
	if x.fromReplica == nil {
		return nil
	}
	if sum := sha256.Sum256(x.body()); !bytes.Equal(sum[:], x.fromReplica.Body) {
		return badEnvelope()
	}
	return nil
}

func badEnvelope() error {
	return wire.ReasonBadToken.Refuse("%s has been used, or was not made for this request by a replica with the same seal_keys and the same time (replica.url)", headerRelay)
}

// relayTo has another replica serve the request, which that one checks in full and logs.
func (x *exchange) relayTo(home string) error {
	response, err := x.sendTo(home)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.Header.Get(headerRelay) == "" {
		return unopened(home, response.StatusCode)
	}
	x.handedOver, x.FirstByte = true, time.Now()
	for _, name := range [...]string{wire.HeaderSession, wire.HeaderClient, "Www-Authenticate"} {
		if values := response.Header[name]; values != nil {
			x.out.w.Header()[name] = values
		}
	}
	response.Header.Del(headerRelay)
	response.Header.Del("Vary") // this replica has set it too
	if response.Header.Get("Content-Type") == wire.MediaEvents {
		return x.relayReplicaEvents(response)
	}
	reply := &upstream.Reply{Status: response.StatusCode, Header: response.Header}
	if response.ContentLength != 0 {
		reply.Large = response.Body
	}
	x.out.claim()
	return x.out.sendJSON(reply)
}

// unopened judges a reply from whatever did not open the envelope. A live replica refuses one
// that is late or too large, and a proxy before it may fail after the call has run.
func unopened(home string, status int) error {
	cause := fmt.Errorf("%s answered %d, and not as a replica with the same seal_keys", home, status)
	if upstream.IsGuarded(status) || status == http.StatusRequestHeaderFieldsTooLarge || status >= http.StatusInternalServerError {
		return wire.ReasonUpstreamFailed.Refuse("the replica that holds this client's state gave no answer of its own, and the call may have run (replica.url)").Because(cause)
	}
	return replica.Gone(cause)
}

func (x *exchange) sendTo(home string) (*http.Response, error) {
	sum := sha256.Sum256(x.body())
	sealed, err := seal.Seal(x.settings.Keys, envelope{
		Authorization: x.r.Header["Authorization"], Peer: x.peer, Listener: x.listener, TLS: x.r.TLS != nil,
		Body: sum[:], Expires: time.Now().Add(replica.EnvelopeLifetime).Unix(),
	}, x.envelopeBinding(home)...)
	if err != nil {
		return nil, err
	}
	header, host := http.Header{}, x.r.Host
	for name, values := range x.r.Header {
		if name == "Content-Type" || name == wire.HeaderSession || !isHopByHop(name, nil) && name != "Authorization" && name != "Cookie" && name != "Expect" {
			header[name] = values
		}
	}
	if header[headerRelay] = []string{sealed}; x.listener == origin.Local {
		host = "localhost" // a socket takes any Host, and the owner's listener does not
	}
	return x.settings.Replicas.Send(x.ctx, x.Verb, home+x.Endpoint, host, header, x.body())
}

func (x *exchange) relayReplicaEvents(response *http.Response) error {
	if x.request.IsStanding() {
		if err := x.stand(); err != nil {
			return err
		}
		x.endpoint = nil
	}
	x.out.beginEvents(response.Header)
	events := wire.NewEventReader(response.Body, x.request.Limits)
	defer events.Release()
	for {
		event, err := events.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = x.out.sendEvent(event)
		}
		if err != nil || event.Is(wire.Response) && x.request.IsCall() {
			return err
		}
	}
}
