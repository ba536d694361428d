package proxy

import (
	"cmp"
	"errors"
	"io"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// awaitAnswer reads a stream up to its response, for a client that accepts only
// JSON. The server's requests cannot reach that client, so they are answered here.
func (x *exchange) awaitAnswer(reply *upstream.Reply) (*wire.Message, error) {
	for next := reply.Messages(); ; {
		switch m, err := next(); {
		case errors.Is(err, io.EOF):
			return nil, upstream.Unanswered()
		case err != nil || m.Kind == wire.Response:
			return m, err
		case m.Kind == wire.Request && !x.request.Modern:
			if err := x.answerForClient(m, reply); err != nil {
				return nil, err
			}
		}
	}
}

func (x *exchange) answerForClient(question *wire.Message, from *upstream.Reply) error {
	answer := wire.NewError(question.ID, wire.CodeInvalidRequest,
		"the client accepts only "+wire.MediaJSON+", so it cannot be asked anything during a call", nil)
	if question.Method == wire.MethodPing {
		answer = wire.NewResult(question.ID, wire.EmptyObject())
	}
	req := x.request.WithMessage(answer)
	req.Session, req.Target = cmp.Or(req.Session, from.Session), from.Target
	reply, err := x.endpoint.Backends[x.Upstream].Upstream.Send(x.ctx, req)
	if wire.HasReason(err, wire.ReasonInvalidState) { // an earlier answer has ended the call already
		return nil
	}
	if err == nil {
		reply.Close()
	}
	return err
}
