package test

import (
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"mcp-gateway/internal/wire"
	"mcp-gateway/test/harness"
)

const cacheUsers = `auth:
  tokens:
    - {subject: ann, token: ann-token-0123456789}
    - {subject: bob, token: bob-token-0123456789}
`

const cacheAnn, cacheBob = "ann-token-0123456789", "bob-token-0123456789"

// cacheOrigin is a modern server whose results may be kept for ten minutes. Its
// second tool, and each resource's text, is named for the fetch that gave it.
func cacheOrigin(t *testing.T, scope string, more mergeHandlers) *harness.Upstream {
	var lists, reads atomic.Int64
	hints := `{"resultType":"complete","ttlMs":600000,"cacheScope":"` + scope + `",`
	on := mergeHandlers{
		wire.MethodListTools: func(c *harness.Call) {
			c.Answer(hints + `"tools":` + mergeTools("drop", fmt.Sprint("fetch", lists.Add(1))) + "}")
		},
		wire.MethodReadResource: func(c *harness.Call) {
			c.Answer(fmt.Sprintf(`%s"contents":[{"uri":"a:1","text":"fetch%d"}]}`, hints, reads.Add(1)))
		},
	}
	maps.Copy(on, more)
	return harness.NewUpstream(t, harness.UpstreamOptions{Era: "modern", On: on})
}

func cacheConfig(up *harness.Upstream, settings string) string {
	return fmt.Sprintf("upstreams: {a: {targets: [%q], %s}}\n", up.Target, settings)
}

func TestThousandListsInsideAPublicTTLCostOneFetch(t *testing.T) {
	t.Parallel()
	up := cacheOrigin(t, "public", nil)
	g := harness.Serve(t, cacheUsers+cacheConfig(up, ""))
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 10}}
	defer client.CloseIdleConnections()
	var wg sync.WaitGroup
	for worker := range 10 {
		wg.Go(func() {
			for i := range 100 {
				id := strconv.Itoa(100*worker + i)
				_, got, err := harness.Modern(wire.MethodListTools, "").ID(id).Bearer([]string{cacheAnn, cacheBob}[i%2]).Via(client).Exchange(t.Context(), g.MCP)
				if err != nil || len(got) != 1 || string(got[0].ID) != id || mergeToolNames(got[0].Result) != "drop fetch1" {
					t.Errorf("request %s got %+v, %v", id, got, err)
					return
				}
			}
		})
	}
	wg.Wait()
	if ttl := harness.Modern(wire.MethodListTools, "").Bearer(cacheAnn).Send(t, g.MCP).Result().Get("ttlMs").Int(); ttl <= 0 || ttl >= 600000 {
		t.Errorf("a hit has ttlMs %d, want what remains of 600000", ttl)
	}
	if n := len(up.Calls(wire.MethodListTools)); n != 1 {
		t.Errorf("the upstream served %d lists", n)
	}
	g.WaitMetric(1000, "mcp_gateway_cache_lookups_total", "upstream", "a", "result", "hit")
	g.WaitMetric(1, "mcp_gateway_cache_lookups_total", "upstream", "a", "result", "miss")
}

func TestUsersNeverSeeEachOthersResult(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		for _, c := range []struct{ scope, settings string }{{"private", ""}, {"public", "identity_headers: {X-User: subject}"}} {
			for prefix, merged := range map[string]string{"": "", "a__": "  all: {merge: [{upstream: a, timeout: 40s}]}\nendpoints: {/mcp: {upstream: all}}\n"} {
				up := cacheOrigin(t, c.scope, nil)
				g := harness.Serve(t, fmt.Sprintf("%supstreams:\n  a: {targets: [%q], %s}\n%s", cacheUsers, up.Target, c.settings, merged))
				ann, bob := connect(g.MCP, cacheAnn), connect(g.MCP, cacheBob)
				for range 2 {
					mergeWantTools(t, g.MCP, ann, prefix+"drop "+prefix+"fetch1")
					mergeWantTools(t, g.MCP, bob, prefix+"drop "+prefix+"fetch2")
				}
			}
		}
	})
}

func TestPrivateResultIsNotKeptForAnonymousCallers(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		g := harness.Serve(t, cacheConfig(cacheOrigin(t, "private", nil), ""))
		send := connect(g.MCP, "")
		mergeWantTools(t, g.MCP, send, "drop fetch1")
		mergeWantTools(t, g.MCP, send, "drop fetch2")
	})
}

func TestCacheSitsBehindAccessRulesAndBeforeFiltering(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		g := harness.Serve(t, cacheUsers+cacheConfig(cacheOrigin(t, "public", nil), "cache: {resources: true}")+`endpoints:
  /mcp:
    upstream: a
    access:
      - {match: {name: [drop, "a:*"]}, action: allow, when: 'subject == "ann"'}
      - {action: allow}
`)
		ann, bob := connect(g.MCP, cacheAnn), connect(g.MCP, cacheBob)
		for range 2 {
			if filtered := mergeWantTools(t, g.MCP, bob, "fetch1"); filtered.Get("cacheScope").Str() == "public" {
				t.Errorf("a filtered list invites sharing: %s", filtered)
			}
			mergeWantTools(t, g.MCP, ann, "drop fetch1")
			ann(wire.MethodReadResource, `{"uri":"a:1"}`).Send(t, g.MCP).Result()
			bob(wire.MethodReadResource, `{"uri":"a:1"}`).Send(t, g.MCP).WantInBand("access_denied")
		}
	})
}

func TestCacheSettings(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		settings     string
		lists, reads int
	}{
		{"", 1, 2},
		{"cache: {resources: true}", 1, 1},
		{"cache: {enabled: false}", 2, 2},
	} {
		up := cacheOrigin(t, "public", nil)
		g := harness.Serve(t, cacheConfig(up, c.settings))
		for range 2 {
			harness.Modern(wire.MethodListTools, "").Send(t, g.MCP).Result()
			harness.Modern(wire.MethodReadResource, `{"uri":"a:1"}`).Send(t, g.MCP).Result()
		}
		if lists, reads := len(up.Calls(wire.MethodListTools)), len(up.Calls(wire.MethodReadResource)); lists != c.lists || reads != c.reads {
			t.Errorf("%q: %d lists and %d reads, want %d and %d", c.settings, lists, reads, c.lists, c.reads)
		}
	}
}

func TestReloadKeepsTheCacheUnlessTheUpstreamChanged(t *testing.T) {
	t.Parallel()
	up := cacheOrigin(t, "public", nil)
	g := harness.Serve(t, cacheConfig(up, ""))
	mergeWantTools(t, g.MCP, harness.Modern, "drop fetch1")
	g.Reload(cacheConfig(up, "") + "shutdown_timeout: 20s")
	mergeWantTools(t, g.MCP, harness.Modern, "drop fetch1")
	g.Reload(cacheConfig(up, "headers: {X-Tenant: other}"))
	mergeWantTools(t, g.MCP, harness.Modern, "drop fetch2")
}

func TestChangeNotificationInvalidatesEveryCacheOnItsWay(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		change := make(chan bool, 1)
		up := cacheOrigin(t, "public", mergeHandlers{
			wire.MethodListen: func(c *harness.Call) {
				c.Emit(string(wire.FilterOf(c.Message).Acknowledgement(c.ID).Raw))
				select {
				case <-change:
					c.Emit(string(wire.NewRequest(nil, wire.NotifyToolsChanged, nil).ForSubscription(c.ID).Raw))
					<-c.Gone()
				case <-c.Gone():
				}
			},
		})
		g := harness.Serve(t, mergeConfig("{upstream: a, timeout: 40s}", "a", up.Target))
		send := connect(g.MCP, "")
		stream := send(wire.MethodListen, `{"notifications":{"toolsListChanged":true}}`).Send(t, g.MCP)
		mergeWantTools(t, g.MCP, send, "a__drop a__fetch1")
		mergeWantTools(t, g.MCP, send, "a__drop a__fetch1")
		change <- true
		for method := ""; method != wire.NotifyToolsChanged; {
			method = stream.Next().Method
		}
		mergeWantTools(t, g.MCP, send, "a__drop a__fetch2")
	})
}

func TestAListFromALegacySessionIsNotAnothersThoughItIsCalledPublic(t *testing.T) {
	mergeInBothEras(t, func(t *testing.T, connect func(url, token string) mergeSender) {
		var lists atomic.Int64
		up := harness.NewUpstream(t, harness.UpstreamOptions{Era: "legacy", On: mergeHandlers{wire.MethodListPrompts: func(c *harness.Call) {
			c.Answer(fmt.Sprintf(`{"ttlMs":600000,"cacheScope":"public","prompts":[{"name":"note%d"}]}`, lists.Add(1)))
		}}})
		g := harness.Serve(t, cacheUsers+fmt.Sprintf(`upstreams: {a: %q, all: {merge: [a]}}
endpoints: {/alone: a, /merged: all, /asks: {upstream: a, access: [{match: {name: drop}, action: confirm}, {action: allow}]}}`, up.Target))
		for _, url := range []string{g.URL + "/alone", g.URL + "/merged", g.URL + "/asks"} {
			list := func(token string) string {
				return string(connect(url, token)(wire.MethodListPrompts, "").Send(t, url).Result().Get("prompts"))
			}
			if anns, bobs := list(cacheAnn), list(cacheBob); anns == bobs {
				t.Errorf("at %s, both got %s", url, anns)
			}
		}
	})
}
