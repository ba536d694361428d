package remote

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"strings"

	"mcp-gateway/internal/wire"
)

// decompress undoes the encoding of a server that ignores Accept-Encoding. As in
// the SDKs' clients, a name that is no compression at all, such as utf-8, is ignored.
func decompress(response *http.Response) error {
	var open func(io.Reader) (io.Reader, error)
	switch encoding := strings.ToLower(strings.Join(response.Header["Content-Encoding"], ",")); {
	case encoding == "gzip", encoding == "x-gzip":
		open = func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }
	case encoding == "deflate":
		open = inflate
	case encoding == "br", encoding == "zstd", strings.Contains(encoding, ","):
		return wire.ReasonUpstreamFailed.Refuse("the upstream answered in the encoding %s, which was not asked for", wire.Quote(encoding))
	default:
		return nil
	}
	response.Body, response.ContentLength = &decompressed{ReadCloser: response.Body, open: open}, -1
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length")
	return nil
}

// inflate reads both forms that servers call deflate: with zlib's header, and bare.
func inflate(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	first, err := buffered.Peek(1)
	if err != nil {
		return nil, err
	}
	if first[0]&0x0f == 8 { // RFC 1950, 2.2
		return zlib.NewReader(buffered)
	}
	return flate.NewReader(buffered), nil
}

// decompressed opens its reader on the first read, since a stream's first byte may be long in coming.
type decompressed struct {
	io.ReadCloser

	open  func(io.Reader) (io.Reader, error)
	plain io.Reader
}

func (d *decompressed) Read(p []byte) (int, error) {
	if d.plain == nil {
		plain, err := d.open(d.ReadCloser)
		if err != nil {
			return 0, err
		}
		d.plain = plain
	}
	return d.plain.Read(p)
}
