package test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlpcommon "go.opentelemetry.io/proto/otlp/common/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

const callersSpan = "00000000000000aa"

func traceNumber(n int) string { return fmt.Sprintf("%032x", n) }

func traceParentOf(n int) string { return "00-" + traceNumber(n) + "-" + callersSpan + "-01" }

// spanReceiver is an OTLP collector.
type spanReceiver struct {
	collector.UnimplementedTraceServiceServer

	mu      sync.Mutex
	spans   []*otlp.Span
	service string
}

func (r *spanReceiver) Export(_ context.Context, batch *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range batch.GetResourceSpans() {
		r.service = spanAttribute(resource.GetResource().GetAttributes(), "service.name")
		for _, scope := range resource.GetScopeSpans() {
			r.spans = append(r.spans, scope.GetSpans()...)
		}
	}
	return new(collector.ExportTraceServiceResponse), nil
}

func (r *spanReceiver) serve(t *testing.T, protocol string) (url string) {
	t.Helper()
	if protocol == "grpc" {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		server := grpc.NewServer()
		collector.RegisterTraceServiceServer(server, r)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		return "http://" + listener.Addr().String()
	}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		batch := new(collector.ExportTraceServiceRequest)
		if body, _ := io.ReadAll(request.Body); request.URL.Path == "/v1/traces" && proto.Unmarshal(body, batch) == nil {
			_, _ = r.Export(request.Context(), batch)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func (r *spanReceiver) find(t *testing.T, trace, name string, kind otlp.Span_SpanKind) *otlp.Span {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, span := range r.spans {
		if hex.EncodeToString(span.GetTraceId()) == trace && span.GetName() == name && span.GetKind() == kind {
			return span
		}
	}
	t.Fatalf("trace %s has no %s named %q in %v", trace, kind, name, r.spans)
	return nil
}

func spanAttribute(attributes []*otlpcommon.KeyValue, key string) string {
	for _, attribute := range attributes {
		if attribute.GetKey() == key {
			return attribute.GetValue().GetStringValue()
		}
	}
	return ""
}

func TestSpansReachACollectorWithTheRightParents(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			receiver, up := new(spanReceiver), harness.NewUpstream(t, harness.UpstreamOptions{})
			g := harness.Start(t, harness.Options{Config: harness.Config(poolOf(up.Target)), Env: []string{
				"OTEL_EXPORTER_OTLP_ENDPOINT=" + receiver.serve(t, protocol), "OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol,
				"OTEL_SERVICE_NAME=edge", "OTEL_BSP_SCHEDULE_DELAY=3600000", // so that only the shutdown sends them
			}})
			inMeta := func(r *harness.Request, n int) *harness.Request {
				return r.Set(`"`+traceParentOf(n)+`"`, "params", "_meta", "traceparent")
			}
			for _, request := range []*harness.Request{
				harness.CallTool("echo", "{}").With("Traceparent", traceParentOf(1)),
				inMeta(harness.CallTool("echo", "{}"), 2),
				inMeta(harness.CallTool("echo", "{}").With("Traceparent", traceParentOf(99)), 3),
				inMeta(harness.Initialize("{}").Open(t, g.MCP).CallTool("echo", "{}"), 4),
				harness.CallTool("echo", "{}"),
			} {
				request.Send(t, g.MCP).Result()
			}
			g.Stop()

			calls := up.Calls(wire.MethodCallTool)
			for i, call := range calls[:4] {
				wantParentage(t, receiver, g, call, traceNumber(i+1), callersSpan)
			}
			wantParentage(t, receiver, g, calls[4], strings.Split(calls[4].HTTP.Header.Get("Traceparent"), "-")[1], "")
			if receiver.service != "edge" {
				t.Errorf("the service is %q", receiver.service)
			}
		})
	}
}

func wantParentage(t *testing.T, receiver *spanReceiver, g *harness.Gateway, call *harness.Call, trace, parent string) {
	t.Helper()
	server := receiver.find(t, trace, "tools/call echo", otlp.Span_SPAN_KIND_SERVER)
	client := receiver.find(t, trace, "tools/call echo", otlp.Span_SPAN_KIND_CLIENT)
	if hex.EncodeToString(server.GetParentSpanId()) != parent || string(client.GetParentSpanId()) != string(server.GetSpanId()) {
		t.Errorf("want %q, then the server, then the client:\n%v\n%v", parent, server, client)
	}
	want := fmt.Sprintf("00-%s-%x-", trace, client.GetSpanId())
	if header, meta := call.HTTP.Header.Get("Traceparent"), call.Meta.Get("traceparent").Str(); !strings.HasPrefix(header, want) || meta != header {
		t.Errorf("the upstream got %q in the header and %q in _meta, want %q", header, meta, want)
	}
	for key, want := range map[string]string{"mcp.method.name": "tools/call", "gen_ai.tool.name": "echo", "jsonrpc.request.id": "1", "mcp_gateway.upstream": "pool"} {
		if spanAttribute(server.GetAttributes(), key) != want || spanAttribute(client.GetAttributes(), key) != want {
			t.Errorf("want %s=%s in both:\n%v\n%v", key, want, server, client)
		}
	}
	g.WaitLog("request", "trace_id", trace)
}

func TestWithTracingOffTheCallersContextPassesUntouched(t *testing.T) {
	t.Parallel()
	up := harness.NewUpstream(t, harness.UpstreamOptions{})
	g := harness.Serve(t, poolOf(up.Target))
	request := harness.CallTool("echo", "{}").With("Traceparent", traceParentOf(1)).Set(`"`+traceParentOf(2)+`"`, "params", "_meta", "traceparent")
	request.Send(t, g.MCP).Result()
	if call := up.Calls(wire.MethodCallTool)[0]; !call.Repeats(request) || call.HTTP.Header.Get("Traceparent") != traceParentOf(1) {
		t.Errorf("the upstream got %s with %v", call.Body, call.HTTP.Header)
	}
	g.WaitLog("request", "trace_id", traceNumber(2))
}

func TestABrokenCollectorCostsNoCall(t *testing.T) {
	t.Parallel()
	broken := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(broken.Close)
	g := harness.Start(t, harness.Options{
		Config: harness.Config(poolOf(harness.NewUpstream(t, harness.UpstreamOptions{}).Target)),
		Env:    []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + broken.URL, "OTEL_BSP_SCHEDULE_DELAY=10"},
	})
	echoThrough(t, g.MCP)
	g.WaitLog("tracing failed")
	echoThrough(t, g.MCP)
}
