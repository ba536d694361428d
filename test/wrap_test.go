//go:build unix

package test

import (
	"fmt"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

func TestBehindWrapEachSubjectHasItsOwnLegacyProcess(t *testing.T) {
	t.Parallel()
	n := newNeighbours(t, fmt.Sprintf("upstreams: {m: {command: %q, args: [wrap, --, %q, -probe, error]}}", harness.Binary(t), childBinary(t)))
	pid := func(token string) int { return childNumber(t, n.MCP, harness.CallTool("pid", "{}").Bearer(token)) }
	if hers, his, again := pid(n.ann), pid(n.bob), pid(n.ann); hers == his || hers != again {
		t.Errorf("ann had the processes %d and %d, and bob %d", hers, again, his)
	}
}

func TestBehindWrapALateLogReachesNoOtherSubject(t *testing.T) {
	t.Parallel()
	n := newNeighbours(t, fmt.Sprintf("upstreams: {m: {command: %q, args: [wrap, --, SERVER]}}", harness.Binary(t)))
	held := n.hold(n.bob, "")
	n.send(n.ann, withLogs(harness.CallTool("release", `{"text":"ann's salary"}`))).Result()
	if got := held.Next(); got.Method == wire.NotifyLog {
		t.Errorf("bob got %s", got.Raw)
	}
}
