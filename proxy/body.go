package proxy

import (
	"errors"
	"mime"
	"net/http"
	"os"
	"strings"

	"mcp-gateway/internal/wire"
)

// readMessage checks the body's size and type, and parses it.
func (x *exchange) readMessage() error {
	if x.Verb != http.MethodPost {
		// net/http notices a disconnect only once the body has been read.
		if x.r.ContentLength != 0 {
			_, err := x.readBody()
			return err
		}
		return nil
	}
	if x.r.ContentLength > int64(x.settings.RequestBytes) {
		return x.tooLarge()
	}
	if err := checkMedia(x.r.Header); err != nil {
		return err
	}
	body, err := x.readBody()
	if err != nil {
		return err
	}
	x.Message, err = wire.Parse(body)
	return err
}

func (x *exchange) readBody() (body []byte, err error) {
	if length := x.r.ContentLength; length < 0 || length > int64(x.settings.RequestBytes) {
		body, err = x.lease.ReadAll(x.r.Body, x.settings.RequestBytes)
	} else {
		body, err = x.lease.ReadSized(x.r.Body, int(length))
	}
	switch {
	case err == nil, wire.HasReason(err, wire.ReasonOverloaded):
		return body, err
	case errors.Is(err, wire.ErrOverLimit):
		return nil, x.tooLarge()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, wire.ReasonIncompleteBody.Refuse("the request took too long to arrive (limits.read_timeout)")
	}
	return nil, wire.ReasonIncompleteBody.Refuse("the body broke off").Because(err)
}

func (x *exchange) tooLarge() error {
	if x.r.ProtoMajor == 1 { // or net/http would wait for more of the body before it answers
		x.out.w.Header().Set("Connection", "close")
	}
	return wire.ReasonTooLarge.Refuse("the body is over %d bytes (limits.request_bytes)", x.settings.RequestBytes)
}

func checkMedia(header http.Header) error {
	for _, encoding := range header["Content-Encoding"] {
		if !strings.EqualFold(encoding, "identity") {
			return wire.ReasonMediaType.Refuse("the body must not be encoded, but Content-Encoding is %s", wire.Quote(encoding)).
				WithHeader("Accept-Encoding", "identity")
		}
	}
	contentType := strings.Join(header["Content-Type"], ", ")
	if contentType == wire.MediaJSON {
		return nil
	}
	// In another character set, the bytes that were checked would spell something else.
	media, parameters, err := mime.ParseMediaType(contentType)
	if charset := strings.ToLower(parameters["charset"]); err == nil && media == wire.MediaJSON && (charset == "" || charset == "utf-8" || charset == "utf8") {
		return nil
	}
	return wire.ReasonMediaType.Refuse("Content-Type must be %s in UTF-8, but is %s", wire.MediaJSON, wire.Quote(contentType))
}
