package test

import (
	"flag"
	"runtime"
	"strconv"
	"testing"

	"mcp-gateway/test/harness"
)

// TestMain runs one more test at once than there are cores, since most of a test's time
// is waiting. With the race detector the cores are busy anyway. -parallel still decides.
func TestMain(m *testing.M) {
	if !harness.Race() {
		_ = flag.Set("test.parallel", strconv.Itoa(runtime.GOMAXPROCS(0)+1))
	}
	m.Run()
}
