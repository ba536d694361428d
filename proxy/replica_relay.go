package proxy

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"time"

	"mcp-gateway/internal/base/replica"
	"mcp-gateway/internal/base/seal"
	"mcp-gateway/internal/wire"
	"mcp-gateway/origin"
	"mcp-gateway/upstream"
)

const (
	// headerRelay carries an envelope to a replica. In the reply, it says that a replica opened it.
	headerRelay = "Mcp-Gateway-Relay"
	// envelopeLifetime allows for clocks that differ.
	envelopeLifetime = time.Minute
)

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
	return []string{"relay", to, x.Verb, x.Endpoint, x.r.Header.Get(wire.HeaderSession)}
}

func (x *exchange) body() []byte {
	if x.Message == nil {
		return nil
	}
	return x.Message.Raw
}

// openEnvelope makes a relayed request look as it did to the replica that first had it.
func (x *exchange) openEnvelope() error {
	sealed := x.r.Header.Get(headerRelay)
	if sealed == "" {
		return nil
	}
	var e envelope
	ok := x.settings.Replicas != nil
	if ok {
		e, ok = seal.Open[envelope](x.settings.Keys, sealed, x.envelopeBinding(x.settings.Replicas.URL)...)
	}
	if !ok || time.Now().Unix() > e.Expires {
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
	return wire.ReasonBadToken.Refuse("%s was not made for this request by a replica with the same seal_keys and the same time (replica.url)", headerRelay)
}

// relayTo has another replica serve the request, which that one checks in full and logs.
func (x *exchange) relayTo(home string) error {
	response, err := x.sendTo(home)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.Header.Get(headerRelay) == "" {
		return replica.Gone(errors.New("what answers at " + home + " is no replica with the same seal_keys"))
	}
	x.handedOver = true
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

func (x *exchange) sendTo(home string) (*http.Response, error) {
	sum := sha256.Sum256(x.body())
	sealed, err := seal.Seal(x.settings.Keys, envelope{
		Authorization: x.r.Header["Authorization"], Peer: x.peer, Listener: x.listener, TLS: x.r.TLS != nil,
		Body: sum[:], Expires: time.Now().Add(envelopeLifetime).Unix(),
	}, x.envelopeBinding(home)...)
	if err != nil {
		return nil, err
	}
	header := http.Header{headerRelay: {sealed}}
	for name, values := range x.r.Header {
		if name == "Content-Type" || name == wire.HeaderSession || !isHopByHop(name, x.r.Header) && name != "Authorization" && name != "Cookie" && name != "Expect" {
			header[name] = values
		}
	}
	return x.settings.Replicas.Send(x.ctx, x.Verb, home+x.Endpoint, x.r.Host, header, x.body())
}

func (x *exchange) relayReplicaEvents(response *http.Response) error {
	if x.request.IsStanding() {
		if err := x.stand(); err != nil {
			return err
		}
		x.endpoint = nil
	}
	x.FirstByte = time.Now()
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
