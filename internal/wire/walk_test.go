package wire

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
)

// checkWalk compares the parts that a walk finds with those that encoding/json does, at every depth.
func checkWalk(t *testing.T, v Value) {
	t.Helper()
	var got, want []Value
	for m := range v.walk {
		got = append(got, Value(bytes.TrimRight(v[m.start:m.end-len(m.value)], jsonSpace+":")), m.value)
	}
	got = slices.AppendSeq(got, v.Elements())
	for _, part := range got {
		if text, ok := part.Text(); ok && len(text) >= len(part) {
			t.Fatalf("%s holds %q", part, text)
		}
	}
	if !json.Valid(v) || !v.IsObject() && !v.IsArray() {
		return
	}
	decoder := json.NewDecoder(bytes.NewReader(v))
	for _, _ = decoder.Token(); decoder.More(); {
		if before := decoder.InputOffset(); v.IsObject() {
			_, _ = decoder.Token()
			want = append(want, bytes.TrimLeft(v[before:decoder.InputOffset()], jsonSpace+","))
		}
		var part json.RawMessage
		if err := decoder.Decode(&part); err != nil {
			t.Fatal(err)
		}
		want = append(want, Value(part))
	}
	if !slices.EqualFunc(got, want, func(a, b Value) bool { return bytes.Equal(a, b) }) {
		t.Fatalf("in %s: got %q, want %q", v, got, want)
	}
	for _, part := range got {
		checkWalk(t, part)
	}
}

func TestWalkFindsWhatADecoderDoesAndSurvivesAnyCut(t *testing.T) {
	g := newGenerator()
	for range 300 {
		document := Value(g.document(3))
		for end := range document {
			checkWalk(t, document[:end+1])
		}
	}
}

func FuzzWalk(f *testing.F) {
	for _, seed := range []string{`{"a\\":["]\"",{"}":null}] , "":-1e3}`, `[[],{},"",0 ]`, `{"`, `{1:2}`, `{"a":[`, `[,:]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) { checkWalk(t, text[:min(len(text), 2000)]) })
}
