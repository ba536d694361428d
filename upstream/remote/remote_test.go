package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
	"mcp-gateway/upstream"
)

func TestRequestArrivesAsItWasGiven(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(Options) *Target) {
		server := harness.NewUpstream(t, harness.UpstreamOptions{})
		address, _ := url.Parse(server.Target + "?key=a%2Fb")
		address.User = url.UserPassword("user", "p:w")
		target := connect(Options{Address: address.String(), Header: http.Header{"X-Static": {"mine"}, "Host": {"named.example"}}})
		for i, size := range []int{0, 3 * inlineBytes} {
			req := newCall()
			req.Message = req.Message.With(wire.String(strings.Repeat("x", size)), "params", "padding")
			req.Header["X-Static"], req.Header["X-Two"] = []string{"the client's"}, []string{"1", "2"}
			req.Session = &upstream.Session{ID: "s"}
			if _, err := upstream.Call(t.Context(), target, req); err != nil {
				t.Fatal(err)
			}
			got := server.Calls("x/call")[i]
			got.HTTP.Header.Del("Content-Length")
			const want = "named.example /mcp?key=a%2Fb map[Accept:[application/json, text/event-stream] Accept-Encoding:[identity] Authorization:[Basic dXNlcjpwOnc=] " +
				"Content-Type:[application/json] Mcp-Method:[x/call] Mcp-Protocol-Version:[2026-07-28] Mcp-Session-Id:[s] User-Agent:[mcp-gateway/dev] Via:[1.1 mcp-gateway] X-Static:[mine] X-Two:[1 2]]"
			if head := fmt.Sprint(got.HTTP.Host, " ", got.HTTP.RequestURI, " ", got.HTTP.Header); head != want || got.Body != string(req.Message.Raw) {
				t.Errorf("got %s and %d bytes, want %s and %d", head, len(got.Body), want, len(req.Message.Raw))
			}
		}
	})
}

func TestSocketGetsLocalhostAndThePath(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(Options) *Target) {
		server := harness.NewUpstream(t, harness.UpstreamOptions{Socket: true})
		if _, err := upstream.Call(t.Context(), connect(Options{Address: server.Target, Path: "/rpc"}), newCall()); err != nil {
			t.Fatal(err)
		}
		if got := server.Calls("x/call")[0].HTTP; got.Host+got.RequestURI != "localhost/rpc" {
			t.Errorf("got %s%s", got.Host, got.RequestURI)
		}
	})
}

func TestEveryReplyBecomesAMessageOrARefusal(t *testing.T) {
	const failed, serverError = "upstream_failed", `{"jsonrpc":"2.0","id":1,"error":{"code":-32602}}`
	eachClient(t, func(t *testing.T, connect func(Options) *Target) {
		for text, want := range map[string]string{
			rawReply(200, "Application/JSON; charset=utf-8", result):                   "200 0",
			"HTTP/1.1 103 Early Hints\r\n\r\n" + rawReply(200, wire.MediaJSON, result): "200 0",
			"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n" + result:       "200 0",
			openStream(result):                                                                 "200 0",
			rawReply(400, wire.MediaJSON, serverError):                                         "400 -32602",
			rawReply(404, "text/html", "<script>"):                                             "404 -31404",
			rawReply(503, "text/plain", "later"):                                               "upstream_unavailable",
			rawReply(500, "text/plain", "oops"):                                                failed,
			rawReply(200, "text/html", result):                                                 failed,
			rawReply(202, wire.MediaJSON, ""):                                                  failed,
			rawReply(302, wire.MediaJSON, result, "Location: /other"):                          failed,
			rawReply(200, wire.MediaJSON, result, "Content-Encoding: gzip"):                    failed,
			rawReply(200, wire.MediaJSON, result, "Content-Length: 3"):                         failed,
			rawReply(200, wire.MediaJSON, result)[:80]:                                         failed,
			rawReply(200, wire.MediaJSON, result, "X: "+strings.Repeat("x", 2*maxHeaderBytes)): failed,
			"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n":              failed,
			"not HTTP\r\n": failed,
		} {
			server := newRawServer(t, func(conn net.Conn, _ int64) {
				fmt.Fprint(conn, text)
				_ = conn.Close()
			})
			var answer *wire.Message
			reply, err := connect(server.Options).Send(t.Context(), newCall())
			if err == nil {
				answer, err = reply.Answer()
				reply.Close()
			}
			got := string(wire.AsRefusal(err).Reason)
			if err == nil {
				got = fmt.Sprint(reply.Status, answer.ErrorCode())
			}
			if got != want || server.requests.Load() != 1 || wire.AsRefusal(err).Unsent {
				t.Errorf("%.120q: got %s (%v) in %d requests, want %s in one", text, got, err, server.requests.Load(), want)
			}
		}
	})
}

func TestConnectionServesAgainAfterAWholeReply(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(Options) *Target) {
		large := `{"jsonrpc":"2.0","id":1,"result":{},"padding":"` + strings.Repeat("x", 2*heldBytes) + `"}`
		for _, text := range []string{rawReply(200, wire.MediaJSON, result), rawReply(200, wire.MediaJSON, large), openStream(result) + "0\r\n\r\n"} {
			server := newRawServer(t, always(text))
			target := connect(server.Options)
			for range 10 {
				wantResult(t, target, newCall())
			}
			// A stalled machine can miss the end of a stream once.
			if got := server.opened.Load(); got > 2 {
				t.Errorf("%.80q: %d connections for 10 calls", text, got)
			}
		}
	})
}

func TestListenTakesOverACallsConnectionWithLongHeadersAndEvents(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(Options) *Target) {
		padding := strings.Repeat("x", 3*replyBufferBytes)
		stream := openStream(`{"jsonrpc":"2.0","id":1,"result":{},"padding":"`+padding+`"}`) + "0\r\n\r\n"
		server := newRawServer(t, always(strings.Replace(stream, "\r\n", "\r\nX-Long: "+padding+"\r\n", 1)))
		target := connect(server.Options)
		for range 5 {
			wantResult(t, target, newCall())
			wantResult(t, target, withID(upstream.Own(wire.MethodListen, newCall().Limits), "1"))
		}
		if got := server.opened.Load(); got > 6 { // a stalled machine can miss the end of a stream once
			t.Errorf("%d connections for 5 calls and 5 listens", got)
		}
	})
}

func TestNoCallerGetsWhatAnotherLeftBehind(t *testing.T) {
	stray := rawReply(200, wire.MediaJSON, `{"jsonrpc":"2.0","id":1,"result":"stray"}`)
	eachClient(t, func(t *testing.T, connect func(Options) *Target) {
		for _, first := range []string{
			rawReply(200, wire.MediaJSON, result) + stray,
			rawReply(200, wire.MediaJSON, result, "Connection: close"),
			openStream(result),
			openStream(`{"jsonrpc":"2.0","method":"notifications/progress"}`),
			rawReply(200, wire.MediaJSON, "{"+strings.Repeat(" ", 8*heldBytes))[:2*heldBytes],
		} {
			server := newRawServer(t, func(conn net.Conn, n int64) {
				fmt.Fprint(conn, map[bool]string{true: first, false: rawReply(200, wire.MediaJSON, result)}[n == 1])
			})
			target := connect(server.Options)
			reply, err := target.Send(t.Context(), newCall())
			if err != nil {
				t.Fatal(err)
			}
			if reply.Events != nil {
				_, _ = reply.Events.Next()
			}
			reply.Close()
			server.waitClosed(t)
			wantResult(t, target, newCall())
		}
	})
}

func TestIdleConnectionThatTheServerTouchedIsDropped(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(Options) *Target) {
		for _, touch := range []func(net.Conn){
			func(conn net.Conn) { _ = conn.Close() },
			func(conn net.Conn) { fmt.Fprint(conn, rawReply(408, "text/plain", "")) },
		} {
			conns := make(chan net.Conn, 2)
			server := newRawServer(t, func(conn net.Conn, _ int64) {
				conns <- conn
				fmt.Fprint(conn, rawReply(200, wire.MediaJSON, result))
			})
			target := connect(server.Options)
			wantResult(t, target, newCall())
			touch(<-conns)
			plain, ok := target.client.(*plainClient)
			if secure, isSecure := target.client.(*secureClient); isSecure {
				plain, ok = secure.plain, true
			}
			if ok {
				harness.Eventually(t, "the touch to arrive", func() bool { return !plain.idle.conns[0].isQuiet() })
			} else {
				time.Sleep(300 * time.Millisecond) // Transport notices in a goroutine, and does not say when
			}
			wantResult(t, target, newCall())
		}
	})
}

func TestIdleConnectionsAreRetired(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(Options) *Target) {
		server := newRawServer(t, always(rawReply(200, wire.MediaJSON, result)))
		server.IdleTimeout = 20 * time.Millisecond
		wantResult(t, connect(server.Options), newCall())
		server.waitClosed(t)

		announcing := newRawServer(t, always(rawReply(200, wire.MediaJSON, result, "Keep-Alive: timeout=1, max=100")))
		wantResult(t, connect(announcing.Options), newCall())
		announcing.waitClosed(t)
	})
}

func TestCallThatLeftIsNeverSentAgain(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(Options) *Target) {
		server := newRawServer(t, func(conn net.Conn, n int64) {
			if n == 2 {
				_ = conn.Close()
			}
			fmt.Fprint(conn, rawReply(200, wire.MediaJSON, result))
		})
		target, req := connect(server.Options), newCall()
		req.Header.Set("Idempotency-Key", "1")
		wantResult(t, target, req)
		if _, err := target.Send(t.Context(), req); err == nil || wire.AsRefusal(err).Unsent || server.requests.Load() != 2 {
			t.Errorf("got %v after %d requests", err, server.requests.Load())
		}
	})
}

func TestGETIsSentAgainIfAKeptConnectionClosesUnderIt(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(Options) *Target) {
		server := newRawServer(t, func(conn net.Conn, n int64) {
			if n == 1 {
				fmt.Fprint(conn, rawReply(200, wire.MediaJSON, result))
			}
			if n > 1 {
				_ = conn.Close()
			}
		})
		target, get := connect(server.Options), newCall()
		wantResult(t, target, newCall())
		get.Verb, get.Message = http.MethodGet, nil
		if _, err := target.Send(t.Context(), get); err == nil || server.requests.Load() != 3 {
			t.Errorf("got %v after %d requests, want one GET on the kept connection and one on a new one", err, server.requests.Load())
		}
	})
}

func TestGETIsSentAgainOnlyOnce(t *testing.T) {
	server := newRawServer(t, func(conn net.Conn, _ int64) { _ = conn.Close() })
	target, get := newTarget(t, server.Options), newCall()
	client := newPlainClient(site{url: target.configured.url, host: target.host})
	target.client, get.Verb, get.Message = client, http.MethodGet, nil
	for range 4 {
		kept, err := client.open(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		client.idle.put(kept, time.Hour)
	}
	if _, err := target.Send(t.Context(), get); err == nil || server.requests.Load() > 2 {
		t.Errorf("got %v after %d requests", err, server.requests.Load())
	}
}

func TestCallThatNeverLeftSaysSo(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(Options) *Target) {
		server, split := newRawServer(t, always("")), newCall()
		split.Header["X-Note"] = []string{"a\r\nX-Other: b"}
		for address, req := range map[string]*upstream.Request{harness.DeadTarget(t): newCall(), server.Address: split} {
			if _, err := connect(Options{Address: address}).Send(t.Context(), req); !wire.AsRefusal(err).Unsent || server.requests.Load() != 0 {
				t.Errorf("%s: got %v", address, err)
			}
		}
	})
}

func TestEndOfTheContextClosesTheRequest(t *testing.T) {
	cause := errors.New("the caller's reason")
	eachClient(t, func(t *testing.T, connect func(Options) *Target) {
		for _, sent := range []string{"", rawReply(200, wire.MediaJSON, result)[:80], openStream("{}")} {
			ctx, cancel := context.WithCancelCause(t.Context())
			server := newRawServer(t, func(conn net.Conn, _ int64) {
				fmt.Fprint(conn, sent)
				time.AfterFunc(10*time.Millisecond, func() { cancel(cause) })
			})
			if _, err := upstream.Call(ctx, connect(server.Options), newCall()); !errors.Is(err, cause) {
				t.Errorf("after %q: got %v", sent, err)
			}
			server.waitClosed(t)
		}
	})
}

func TestConcurrentCallersGetTheirOwnReplies(t *testing.T) {
	eachClient(t, func(t *testing.T, connect func(Options) *Target) {
		server := harness.NewUpstream(t, harness.UpstreamOptions{On: map[string]func(*harness.Call){"x/call": func(c *harness.Call) {
			if c.ID[len(c.ID)-2]%2 == 0 {
				c.Stream("")
			}
			c.Answer(string(c.ID))
		}}})
		target := connect(Options{Address: server.Target})
		var callers sync.WaitGroup
		for range 16 {
			callers.Go(func() {
				for i := range 30 {
					ctx, cancel := context.WithTimeout(t.Context(), []time.Duration{harness.Patience, time.Duration(i) * 20 * time.Microsecond}[i%2])
					req := upstream.Own("x/call", newCall().Limits)
					if got, err := upstream.Call(ctx, target, req); string(got) != string(req.Message.ID) && (err == nil || i%2 == 0) {
						t.Errorf("%s got %s and %v", req.Message.ID, got, err)
					}
					cancel()
				}
			})
		}
		callers.Wait()
	})
}

func TestNewRefusesOtherAddresses(t *testing.T) {
	for _, address := range []string{"", "localhost:8080", "ws://localhost", "http://", "/run/a.sock"} {
		if _, err := New(Options{Address: address}); err == nil {
			t.Errorf("%q is accepted", address)
		}
	}
}
