// Command oddserver is a legacy server on stdio that bends JSON-RPC in ways that
// some SDK's client accepts. It echoes every id and progress token as a string.
package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"mcp-gateway/internal/wire"
)

func main() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		m := wire.Read(lines.Bytes())
		if m.Kind != wire.Request {
			continue
		}
		text := `{"jsonrpc":"2.0","id":"$ID","error":{"code":-32601,"message":"unknown"},"result":null}`
		switch m.Method {
		case wire.MethodInitialize:
			text = `{"jsonrpc":"2.0","id":"$ID","error":null,"result":{"protocolVersion":"2025-11-25",` +
				`"capabilities":{"tools":{},"resources":{"subscribe":true}},"serverInfo":{"name":"odd","version":"1"}}}`
		case wire.MethodListTools:
			text = `{"jsonrpc":"2.0","id":"$ID","result":{"tools":[{"name":"echo","inputSchema":{"type":"object"}}],"nextCursor":null}}`
		case wire.MethodCallTool:
			text = m.Args.Get("text").Str()
		case wire.MethodSubscribe:
			text = `{"jsonrpc":"2.0","id":"$ID","result":null}`
		}
		fmt.Println(strings.NewReplacer("$ID", string(m.ID), "$TOKEN", string(m.ProgressToken)).Replace(text))
	}
}
