package test

import (
	"fmt"
	"strings"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

func TestAServersQuestionToAJSONOnlyClientGetsAnError(t *testing.T) {
	t.Parallel()
	modern := harness.NewUpstream(t, harness.UpstreamOptions{Era: "modern", On: doorScript{"tools/call": func(c *harness.Call) {
		const question = `{"method":"elicitation/create","params":{"message":"?"}}`
		c.Answer(`{"resultType":"input_required","inputRequests":{"a":` + question + `,"b":` + question + `}}`)
	}}})
	g := harness.Serve(t, fmt.Sprintf("upstreams: {legacy: [%q], stdio: {command: %q}, modern: [%q], all: {merge: [modern, legacy]}}",
		harness.Everything(t, "legacy").Target, harness.EverythingBinary(t), modern.Target))
	for _, c := range [][2]string{
		{"legacy", "test_elicitation"}, {"stdio", "test_elicitation"}, {"modern", "echo"}, {"all", "modern__echo"}, {"all", "legacy__test_elicitation"},
	} {
		url := g.URL + "/" + c[0] + "/mcp"
		session := harness.Initialize(`{"elicitation":{}}`).With("Accept", wire.MediaJSON).Open(t, url)
		response := session.CallTool(c[1], `{"message":"?"}`).Send(t, url).WantStatus(200)
		if answer := response.Answer(); response.IsStream() || !strings.Contains(string(answer.Raw), "accepts only application/json") {
			t.Errorf("%v: got %s", c, answer.Raw)
		}
	}
}
