package wire

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestEditResultStringEditsOnlyTheResultsOwnMember(t *testing.T) {
	// Each @ marks where the edit adds to a string.
	for _, marked := range []string{
		`{"id":1,"result":{"state":"@a"}}`,
		`{ "result" : { "a":[{"state":"x"},"state"], "b":"\"state\":\"\\", "state" : "@\"}\\" , "c":"d"}, "id":1}`,
		`{"error":{"state":"a"},"state":"b","result":{"x":{"result":{"state":"c"}}}}`,
		`{"result":{"state":null,"a":"b"}}`,
		`{"result":{"state":{"a":"b"}}}`,
		`{"result":{"` + strings.Repeat("long", 100) + `":"state","state":"@"}}`,
	} {
		text := strings.ReplaceAll(marked, "@", "")
		for _, source := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			got, err := io.ReadAll(EditResultString(source, "state", Limits{MessageBytes: 16}, new(Lease), func(v Value) Value { return String("@" + v.Str()) }))
			if string(got) != marked || err != nil {
				t.Errorf("got %s and %v, want %s", got, err, marked)
			}
		}
	}
}

func TestEditResultStringHoldsNoMoreThanAMessage(t *testing.T) {
	source := strings.NewReader(`{"result":{"state":"far too long"}}`)
	got, err := io.ReadAll(EditResultString(source, "state", Limits{MessageBytes: 8}, new(Lease), func(v Value) Value { return v }))
	if err == nil || strings.Contains(string(got), "far") {
		t.Errorf("got %s and %v", got, err)
	}
}
