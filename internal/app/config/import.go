package config

import (
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"

	"mcp-gateway/internal/app/serverlist"
	"mcp-gateway/origin"
)

// importServers adds the servers of each list, and an upstream that merges them.
// It returns that upstream's name, or "" if nothing was imported.
func (l *loader) importServers() (merged string) {
	c, all := &l.config, newUpstream()
	if c.Upstreams == nil {
		c.Upstreams = map[string]*Upstream{}
	}
	for i, path := range c.Import {
		at := key("import").index(i)
		l.files.add(string(path))
		list, err := serverlist.Read(string(path))
		l.check(at, err)
		for _, file := range list.Files {
			l.files.add(file)
		}
		c.Warnings = append(c.Warnings, list.Warnings...)
		for _, server := range list.Servers {
			if c.isOwn(server) {
				c.Warnings = append(c.Warnings, fmt.Sprintf("%s: the server %q is left out, since it is this gateway", path, server.Name))
				continue
			}
			if c.Upstreams[server.Name] != nil {
				l.report(at, "the server %q has the name of another upstream: rename one of them", server.Name)
				continue
			}
			c.Upstreams[server.Name] = importedUpstream(server)
			member := Member{Upstream: server.Name}
			member.setDefaults()
			all.Merge = append(all.Merge, member)
		}
	}
	if all.Merge == nil {
		return ""
	}
	for merged = "imported"; c.Upstreams[merged] != nil; {
		merged += "_"
	}
	c.Upstreams[merged] = all
	return merged
}

func importedUpstream(server serverlist.Server) *Upstream {
	u := newUpstream()
	u.Command, u.Args, u.Env, u.Dir, u.Headers = server.Command, server.Args, server.Env, Path(server.Dir), server.Headers
	if u.Command != "" && filepath.Base(u.Command) != u.Command && !filepath.IsAbs(u.Command) {
		u.Command = filepath.Join(server.Dir, u.Command) // where the client would run it
	}
	if server.URL != "" {
		u.Targets = []Target{{URL: Address(server.URL), Weight: 1}}
		u.Health.Interval = 0 // a laptop should not poll other people's services
		u.ThirdParty = true
	}
	if server.SSE {
		u.Transport = "sse"
	}
	return u
}

// isOwn reports whether a server is this gateway, as it is once the printed client
// config has been pasted into the imported file.
func (c *Config) isOwn(server serverlist.Server) bool {
	u, err := url.Parse(server.URL)
	return err == nil && slices.ContainsFunc(c.Listen, func(address Address) bool {
		if address.Listener() == origin.Local {
			return server.URL == string(address) || slices.Contains(server.Args, "connect") && slices.Contains(server.Args, string(address))
		}
		_, port, _ := net.SplitHostPort(string(address))
		return u.Host == string(address) || u.Port() == port && origin.ListenerOf(u.Host) == origin.Loopback
	})
}
