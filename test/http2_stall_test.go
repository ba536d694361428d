package test

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"mcp-gateway/test/harness"
)

func TestAnHTTP2ClientThatStopsReadingIsDropped(t *testing.T) {
	t.Parallel()
	// With a small window the stream blocks, and with a huge one the whole connection does.
	for _, window := range []uint32{1, 1 << 30} {
		dropped := make(chan struct{})
		up := harness.NewUpstream(t, harness.UpstreamOptions{On: eraHandlers{"tools/call": func(c *harness.Call) {
			defer close(dropped)
			for c.HTTP.Context().Err() == nil {
				c.Emit(`{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"` + strings.Repeat("x", 64<<10) + `"}}`)
			}
		}}})
		g := harness.Serve(t, doorConfig(up, "streams: {write_timeout: 200ms}"))
		conn, err := net.Dial("tcp", g.Addresses[0])
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })

		var head bytes.Buffer
		call, encoder := doorEcho(), hpack.NewEncoder(&head)
		for _, field := range [][2]string{{":method", "POST"}, {":scheme", "http"}, {":authority", "localhost"}, {":path", "/mcp"}} {
			_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
		}
		for name, values := range call.Header {
			_ = encoder.WriteField(hpack.HeaderField{Name: strings.ToLower(name), Value: values[0]})
		}
		_, _ = io.WriteString(conn, http2.ClientPreface)
		frames := http2.NewFramer(conn, conn)
		_ = frames.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: window})
		_ = frames.WriteSettingsAck()
		_ = frames.WriteWindowUpdate(0, window)
		_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: head.Bytes(), EndHeaders: true})
		_ = frames.WriteData(1, true, []byte(call.Body))

		harness.Receive(t, "the call to be dropped", dropped)
		if line := g.WaitLog("request", "outcome", "cancelled"); line.Get("name").Str() != "echo" {
			t.Errorf("got %s", line)
		}
	}
}
