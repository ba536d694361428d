package test

import "testing"

func TestForeignResponseDoesNotEndACall(t *testing.T) {
	t.Parallel()
	event := func(id, result string) string {
		return `data: {"jsonrpc":"2.0","id":` + id + `,"result":` + result + "}\n\n"
	}
	for _, era := range []string{"legacy", "modern"} {
		oddWantResults(t, oddPaths(t, oddServer(t, era)), map[string]string{
			"before the answer": event(`"other"`, "{}") + event("$ID", oddResult),
			"as the answer":     event(`"other"`, oddResult),
		})
	}
}
