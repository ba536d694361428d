package wire

import "testing"

func filter(notifications string) Filter {
	return FilterOf(NewRequest(Int(1), MethodListen, Value(`{"notifications":`+notifications+`}`)))
}

func TestFiltersCombineAsSets(t *testing.T) {
	f := filter(`{"toolsListChanged":true,"resourceSubscriptions":["b","a","b"]}`)
	g := filter(`{"promptsListChanged":true,"resourceSubscriptions":["c","b"],"taskIds":["t"]}`)
	for want, got := range map[string]Filter{
		`{"promptsListChanged":true,"resourceSubscriptions":["a","b","c"],"taskIds":["t"],"toolsListChanged":true}`: f.Union(g),
		`{"resourceSubscriptions":["b"]}`: f.Intersect(g),
		`{}`:                              f.Intersect(filter(`{"toolsListChanged":false}`)),
	} {
		if string(got.Value()) != want || got.IsEmpty() != (want == "{}") {
			t.Errorf("got %s, want %s", got.Value(), want)
		}
	}
}

func TestFilterAdmitsOnlyWhatItAsksFor(t *testing.T) {
	f := filter(`{"toolsListChanged":true,"resourceSubscriptions":["b","a"],"taskIds":["t"]}`)
	for m, want := range map[*Message]bool{
		NewRequest(nil, NotifyToolsChanged, nil):                     true,
		NewRequest(nil, NotifyResourceUpdated, Value(`{"uri":"a"}`)): true,
		NewRequest(nil, NotifyTask, Value(`{"taskId":"t"}`)):         true,
		NewRequest(nil, NotifyPromptsChanged, nil):                   false,
		NewRequest(nil, NotifyResourceUpdated, Value(`{"uri":"t"}`)): false,
		NewRequest(nil, NotifyLog, nil):                              false,
	} {
		if f.Admits(m) != want {
			t.Errorf("%s: want %t", m.Raw, want)
		}
	}
	if got := f.Acknowledgement(String("s")); got.Meta.Get(MetaSubscription).Str() != "s" || !FilterOf(got).ToolsChanged {
		t.Errorf("got %s", got.Raw)
	}
}

func TestFilterAdmitsSubResources(t *testing.T) {
	f := filter(`{"resourceSubscriptions":["file:///dir","db://t/",""]}`)
	for uri, want := range map[string]bool{
		"file:///dir": true, "file:///dir/": true, "file:///dir/a/b": true, "file:///dir#top": true, "file:///dir?rev=../2": true,
		"file:///dir/a..b": true, "db://t/row": true,
		"file:///directory": false, "file:///": false, "db://t": false, "/other": false,
		"file:///dir/../secret": false, "file:///dir/%2e%2E%2Fsecret": false, `file:///dir/..\secret`: false,
	} {
		if f.Admits(NewRequest(nil, NotifyResourceUpdated, Object{"uri": String(uri)}.Value())) != want {
			t.Errorf("%s: want %t", uri, want)
		}
	}
}
