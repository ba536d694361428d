package wire

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestSplicingLeavesOtherBytesAlone(t *testing.T) {
	v := Value("{ \"a\" : 1.0,\n\"\\u0062\":{\"c\":\"\\ud83d\"} }")
	for want, got := range map[string]Value{
		"{ \"a\" : 2,\n\"\\u0062\":{\"c\":\"\\ud83d\"} }":                   v.With(Int(2), "a"),
		"{ \"a\" : 1.0,\n\"\\u0062\":{\"c\":\"\\ud83d\",\"d\":{\"e\":2}} }": v.With(Int(2), "b", "d", "e"),
		"{ \"a\" : {\"x\":2},\n\"\\u0062\":{\"c\":\"\\ud83d\"} }":           v.With(Int(2), "a", "x"),
		"{ \"a\" : 1.0,\n\"\\u0062\":{} }":                                  v.Without("b", "c"),
		"{ \"a\" : 1.0}":                                                    v.Without("b"),
		string(v):                                                           v.Without("a", "missing"),
	} {
		if string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// edited does to a decoded document what With does, or Without if value is nil.
func edited(document, value any, path []string) any {
	if len(path) == 0 {
		return value
	}
	object, isObject := document.(map[string]any)
	_, found := object[path[0]]
	switch {
	case value == nil && !found:
		return document
	case value == nil && len(path) == 1:
		delete(object, path[0])
		return object
	case !isObject:
		object = map[string]any{}
	}
	object[path[0]] = edited(object[path[0]], value, path[1:])
	return object
}

func withoutKeys(document any, keys []string) any {
	for _, key := range keys {
		document = edited(document, nil, []string{key})
	}
	return document
}

func checkSplice(t *testing.T, document Value, path []string) {
	t.Helper()
	before := bytes.Clone(document)
	with, without, line := document.With(String("new"), path...), document.Without(path...), AppendOneLine(nil, document)
	if !bytes.Equal(document, before) {
		t.Fatalf("%s was written to", before)
	}
	if !reflect.DeepEqual(decode(t, with), edited(decode(t, document), "new", path)) || with.Get(path...).Str() != "new" {
		t.Fatalf("%s with %q is %s", document, path, with)
	}
	if !reflect.DeepEqual(decode(t, without), edited(decode(t, document), nil, path)) || without.Get(path...) != nil {
		t.Fatalf("%s without %q is %s", document, path, without)
	}
	if fewer := document.WithoutKeys(path...); document.IsObject() && !reflect.DeepEqual(decode(t, fewer), withoutKeys(decode(t, document), path)) {
		t.Fatalf("%s without the keys %q is %s", document, path, fewer)
	}
	if bytes.ContainsAny(line, "\r\n") || !reflect.DeepEqual(decode(t, line), decode(t, document)) {
		t.Fatalf("%q on one line is %q", document, line)
	}
	if canonical := document.Canonical(); !reflect.DeepEqual(decode(t, canonical), decode(t, document)) {
		t.Fatalf("%s in canonical form is %s", document, canonical)
	}
}

func TestSplicingAgreesWithDecodingAndEditing(t *testing.T) {
	g := newGenerator()
	for range 1500 {
		path := make([]string, 1+g.IntN(3))
		for i := range path {
			path[i] = g.pick("a", "b", "c", `new"key`)
		}
		checkSplice(t, Value(g.document(3)), path)
	}
}

func FuzzSplice(f *testing.F) {
	g := newGenerator()
	for range 10 {
		f.Add([]byte(g.document(3)), "a.b")
	}
	f.Fuzz(func(t *testing.T, document []byte, path string) {
		// Parse says whether the document is JSON with no key twice.
		m, err := Parse(slices.Concat([]byte(`{"jsonrpc":"2.0","id":1,"error":`), document, []byte("}")))
		if keys := strings.SplitN(strings.ToValidUTF8(path, "?"), ".", 8); err == nil && json.Valid(document) {
			checkSplice(t, m.Error, keys)
		}
	})
}

func TestCanonicalKeepsOnlyRealDifferences(t *testing.T) {
	if got := Value(`{ "b":"\u0061", "a":[9007199254740993, {"d":1,"c":2}] }`).Canonical(); string(got) != `{"a":[9007199254740993,{"c":2,"d":1}],"b":"a"}` {
		t.Errorf("got %s", got)
	}
}

func TestValuesOfAnotherTypeReadAsEmpty(t *testing.T) {
	for _, v := range []Value{nil, Value("null"), Value("true"), Value(`"{}"`), Value("[{}]")} {
		if v.Get("a") != nil || v.Int() != 0 || v.Strings() != nil {
			t.Errorf("%s has a member, a number or strings", v)
		}
	}
	if got := Value(`["a",1,"b",["c"]]`).Strings(); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("got %q", got)
	}
	if got := Value("1e30").Int(); got != maxSafeInteger {
		t.Errorf("a huge number reads as %d", got)
	}
}

func TestCanonicalSortsOnlyToADepthThatIsCheap(t *testing.T) {
	for depth, want := range map[int]string{1: `{"a":0`, 32: `{"a":0`, 33: `{"b": {`, 9000: `{"b": {`} {
		nested := Value(strings.Repeat(`{"b": `, depth) + "1" + strings.Repeat(`,"a":0}`, depth))
		if got := string(nested.Canonical()); !strings.HasPrefix(got, want) || depth <= 32 && len(got) != len(nested)-depth {
			t.Errorf("at depth %d: %.40s", depth, got)
		}
	}
}
