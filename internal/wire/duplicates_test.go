package wire

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func TestDuplicateKeysAreThoseThatTheDecoderFinds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := []string{`"a"`, `"\u0061"`, `"b"`, `""`, `"\\"`, `"\\\""`, `"\":"`, `"{"`, `"}"`, `"é"`, `"\u00e9"`, `"\ud800"`, `"\udc00x"`, `"\ud801"`, `"c"`, `"d"`}
	var value func(depth int) string
	value = func(depth int) string {
		parts, kind := make([]string, random.IntN(4)), random.IntN(3)
		if depth == 0 || kind == 0 {
			return names[random.IntN(len(names))]
		}
		for i := range parts {
			if parts[i] = value(depth - 1); kind == 1 {
				parts[i] = names[random.IntN(len(names))] + " : " + parts[i]
			}
		}
		return " {["[kind:kind+1] + strings.Join(parts, ",") + " }]"[kind:kind+1]
	}
	found := 0
	for range 20_000 {
		doc := value(4)
		err := jsontext.NewDecoder(strings.NewReader(doc), jsontext.AllowInvalidUTF8(true)).SkipValue()
		if got := duplicateKey([]byte(doc)) > 0; got != errors.Is(err, jsontext.ErrDuplicateName) {
			t.Fatalf("%s: got %v, and the decoder %v", doc, got, err)
		} else if got {
			found++
		}
	}
	if found < 500 {
		t.Errorf("only %d documents had a duplicate", found)
	}
}

func TestAWideObjectIsCheckedInLessMemoryThanItsText(t *testing.T) {
	var keys strings.Builder
	for i := range 300_000 { // enough for hashes to collide
		fmt.Fprintf(&keys, `"%x":0,`, i)
	}
	for last, want := range map[string]Reason{`"z":0`: "", `"\u0031":0`: ReasonAmbiguousKeys, keys.String() + `"z":0`: ReasonAmbiguousKeys} {
		body := []byte(`{"jsonrpc":"2.0","id":1,"method":"x","params":{"a":{` + keys.String() + last + `}}}`)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		m, err := Parse(body)
		runtime.ReadMemStats(&after)
		if allocated := int(after.TotalAlloc - before.TotalAlloc); reasonOf(err) != want || string(m.ID) != "1" || allocated > len(body)*3/4 {
			t.Errorf("%.12s: got %v for the id %s, in %d bytes for a body of %d", last, err, m.ID, allocated, len(body))
		}
	}
}

func TestARepeatedKeyIsNamedToTheClient(t *testing.T) {
	_, err := Parse([]byte(`{"jsonrpc":"2.0","method":"x","params":{"a":[0,{"b":1,"c":{},"b":2}]}}`))
	if got := AsRefusal(err).Detail; got != "/params/a/1/b" {
		t.Errorf("the detail is %q", got)
	}
}
