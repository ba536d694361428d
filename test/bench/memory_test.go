package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

// startServer answers one method with handle, after reading the whole body, and the rest as any server would.
func startServer(b *testing.B, method string, handle http.HandlerFunc) string {
	rest := harness.NewUpstream(b, harness.UpstreamOptions{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", wire.MediaJSON)
		if r.Header.Get(wire.HeaderMethod) == method {
			_, _ = io.Copy(io.Discard, r.Body)
			handle(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		if _, answers, _ := (&harness.Request{Verb: r.Method, Header: r.Header, Body: string(body)}).Exchange(r.Context(), rest.Target); answers != nil {
			_, _ = w.Write(answers[0].Raw)
		}
	}))
	b.Cleanup(server.Close)
	return server.URL + "/mcp"
}

func startPlainGateway(b *testing.B, server string) *proxy {
	p := startGateway(b, "gateway", fmt.Sprintf("upstreams: {a: %q}", server))
	harness.Modern(wire.MethodListTools, "").Send(b, p.url).Result()
	return p
}

const idleStreams = 5000

func (r *report) measureStreams(b *testing.B) {
	server := startServer(b, wire.MethodListen, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", wire.MediaEvents)
		fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",\"method\":%q,\"params\":{\"notifications\":{}}}\n\n", wire.NotifyAcknowledged)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	nginx, haproxy, caddy := startPeers(b, server)
	gateway := startPlainGateway(b, server)
	own, closeAll := holdStreams(gateway, idleStreams)
	metrics := (&harness.Request{Verb: http.MethodGet}).Send(b, gateway.admin+"/metrics").Body()
	closeAll()
	r.add("Memory for an idle stream, at 5,000", "%.0f KiB, of which %.0f are goroutines' stacks; nginx %.0f, HAProxy %.0f, Caddy %.0f",
		own, find(b, `\ngo_memstats_stack_inuse_bytes (\S+)`, metrics)/1024/idleStreams, costOfStream(nginx), costOfStream(haproxy), costOfStream(caddy))

	certificate, trusted := harness.NewCertificate(b, "server"), filepath.Join(b.TempDir(), "ca.pem")
	harness.WriteFile(b, trusted, certificate.CertPEM)
	secure := startGateway(b, "gateway", fmt.Sprintf("upstreams: {a: {targets: ['https://%s/mcp'], tls: {ca_file: %q}}}",
		harness.TLSRelay(b, hostOf(server), certificate), trusted))
	own, closeAll = holdStreams(secure, 2000)
	closeAll()
	r.add("Memory for an idle stream to a server on TLS, at 2,000", "%.0f KiB", own)
}

func costOfStream(p *proxy) (kib float64) {
	kib, closeAll := holdStreams(p, idleStreams)
	closeAll()
	return kib
}

// holdStreams opens idle listens, and returns the memory that each takes.
func holdStreams(p *proxy, streams float64) (kib float64, closeAll func()) {
	var conns []net.Conn
	listen := harness.Modern(wire.MethodListen, `{"notifications":{"toolsListChanged":true}}`)
	before := p.resident()
	for range int(streams) {
		request, _ := http.NewRequest(http.MethodPost, p.url, strings.NewReader(listen.Body))
		request.Header = listen.Header
		conn, err := net.Dial("tcp", request.Host)
		if err != nil {
			p.b.Fatal(err)
		}
		conns = append(conns, conn)
		_ = conn.SetDeadline(time.Now().Add(harness.Patience))
		_ = request.Write(conn)
		for lines, line := bufio.NewReader(conn), ""; !strings.Contains(line, wire.NotifyAcknowledged); {
			if line, err = lines.ReadString('\n'); err != nil {
				p.b.Fatalf("%s: %v", p.name, err)
			}
		}
	}
	time.Sleep(2 * time.Second)
	return (p.resident() - before) / streams, func() {
		for _, conn := range conns {
			_ = conn.Close()
		}
	}
}

const emptyAnswer = `{"jsonrpc":"2.0","id":1,"result":{"content":[]}}`

func callOfSize(mib int) *harness.Request {
	const row = `{"id":1234,"name":"A customer's name","note":"two\nlines"},`
	return harness.CallTool("echo", `{"rows":[`+strings.Repeat(row, mib<<20/len(row))+`{}]}`)
}

func (r *report) measureLargeRequests(b *testing.B) {
	small, large := cpuOfRequest(b, 1), cpuOfRequest(b, 10)
	r.add("CPU for a 1 MiB and a 10 MiB request", "%.1f and %.1f ms", small/1000, large/1000)
	small, large = memoryOfRequest(b, 1), memoryOfRequest(b, 10)
	r.add("Memory for each of those", "%.2f and %.2f × the body", small, large)
}

func cpuOfRequest(b *testing.B, mib int) (micros float64) {
	p := startPlainGateway(b, startServer(b, wire.MethodCallTool, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, emptyAnswer) }))
	request := callOfSize(mib)
	return p.bestMicros(100/mib, func() { request.Send(b, p.url).Result() })
}

// memoryOfRequest has the server hold 200 MiB of calls, so that all are in the gateway at once.
func memoryOfRequest(b *testing.B, mib int) (bodies float64) {
	const total = 200
	arrived, release := make(chan struct{}, total), make(chan struct{})
	p := startPlainGateway(b, startServer(b, wire.MethodCallTool, func(w http.ResponseWriter, _ *http.Request) {
		arrived <- struct{}{}
		<-release
		fmt.Fprint(w, emptyAnswer)
	}))
	request, before := callOfSize(mib), p.resident()
	var calls sync.WaitGroup
	defer calls.Wait()
	defer close(release)
	for range total / mib {
		calls.Go(func() { _, _, _ = request.Exchange(b.Context(), p.url) })
		harness.Receive(b, "the call", arrived)
	}
	return (p.peak() - before) / (total << 10)
}

func (r *report) measureLargeReply(b *testing.B) {
	growth := func(mib int) float64 {
		p := startPlainGateway(b, startServer(b, wire.MethodCallTool, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"`)
			for piece, i := strings.Repeat("x", 1<<20), 0; i < mib; i++ {
				fmt.Fprint(w, piece)
			}
			fmt.Fprint(w, `"}]}}`)
		}))
		before := p.resident()
		response, err := harness.CallTool("echo", "{}").Do(b.Context(), p.url)
		if err != nil {
			b.Fatal(err)
		}
		defer response.Body.Close()
		if n, err := io.Copy(io.Discard, response.Body); err != nil || n>>20 != int64(mib) {
			b.Fatalf("%d bytes came: %v", n, err)
		}
		return (p.peak() - before) / 1024
	}
	small, large := growth(20), growth(200)
	r.add("Memory for a 20 MiB and a 200 MiB JSON reply", "%.1f and %.1f MiB", small, large)
}

func (r *report) measureStart(b *testing.B) {
	server, binary := harness.NewUpstream(b, harness.UpstreamOptions{}).Target, harness.Binary(b)
	var millis, mib []float64
	for range 5 {
		address, dir, began := harness.FreeAddress(b), b.TempDir(), time.Now()
		p := launch(b, "gateway", proxyCore, address, dir, binary, "serve", "--no-auth", "--listen", address, "--upstream", server)
		harness.CallTool("echo", "{}").Send(b, p.url).Result()
		millis = append(millis, time.Since(began).Seconds()*1000)
		time.Sleep(time.Second)
		mib = append(mib, p.resident()/1024)
		p.Stop()
	}
	r.add("Start to first answer; idle memory", "%.0f ms; %.1f MiB", median(millis), median(mib))
}
