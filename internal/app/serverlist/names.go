package serverlist

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"mcp-gateway/internal/wire"
)

// makeNamesSafe makes each name fit a path segment and a tool's prefix. A name
// that fits already is never the one to give way.
func (r *reader) makeNamesSafe() {
	unsafe := regexp.MustCompile(`[^A-Za-z0-9_.-]+`)
	safe := func(name string) string {
		if name != "" && name[0] != '.' && name[0] != '-' && !unsafe.MatchString(name) {
			return name
		}
		return cmp.Or(strings.Trim(unsafe.ReplaceAllString(name, "-"), "-."), "server")
	}
	owners := map[string]string{}
	for _, s := range r.list.Servers {
		if safe(s.Name) == s.Name {
			owners[s.Name] = s.Name
		}
	}
	for i, s := range r.list.Servers {
		wanted := safe(s.Name)
		if wanted == s.Name {
			continue
		}
		name := wanted
		for n := 2; hasKey(owners, name); n++ {
			name = wanted + "-" + strconv.Itoa(n)
		}
		if name == wanted {
			r.warn(s.Name, "served as %s, since its name is part of a URL and of tool names", name)
		} else {
			r.warn(s.Name, "served as %s, since %s would collide with the server %s", name, wanted, wire.Quote(owners[wanted]))
		}
		owners[name], r.list.Servers[i].Name = s.Name, name
	}
}

func hasKey(m map[string]string, key string) bool {
	_, found := m[key]
	return found
}
