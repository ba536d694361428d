package serverlist

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"mcp-gateway/internal/wire"
)

// clientOnly lists the keys that change nothing about how a server is reached.
const clientOnly = "alwaysallow autoapprove comment description dev gallery icon name note timeout title trust version"

// entry reads one server.
type entry struct {
	*reader
	name, workspace string
	// fields are by lower-case key. Each is removed when it is read.
	fields map[string]wire.Value
	// own is the server's environment, once that is known.
	own map[string]string
}

func (e *entry) fail(format string, args ...any) {
	e.problems = append(e.problems, errors.New(e.about(e.name, format, args...)))
}

func (e *entry) read(value wire.Value) (server Server, served bool) {
	if !value.IsObject() {
		e.fail(`it must be an object with "command" or "url"`)
		return Server{}, false
	}
	e.fields = map[string]wire.Value{}
	for key, field := range e.members("the entry", value) {
		e.fields[strings.ToLower(key)] = field
	}
	if e.flag("disabled", false) || !e.flag("enabled", true) {
		return Server{}, false
	}
	kind := strings.ToLower(e.take("type", "transport", "transporttype").Str())
	switch strings.NewReplacer("-", "", "_", "").Replace(kind) {
	case "":
		if e.fields["command"].Str() != "" {
			server, served = e.local()
		} else {
			server, served = e.remote(false)
		}
	case "stdio", "local":
		server, served = e.local()
	case "http", "streamablehttp", "remote":
		server, served = e.remote(true)
	case "sse":
		server, served = e.remote(true)
		server.SSE = true
	default:
		e.warn(e.name, "left out: its type is %s, and only stdio, http and sse can be served", wire.Quote(kind))
	}
	if served {
		e.warnUnread()
	}
	return server, served
}

func (e *entry) warnUnread() {
	for _, key := range slices.Sorted(maps.Keys(e.fields)) {
		value := e.fields[key]
		isEmpty := value.IsNothing() || slices.Contains([]string{`""`, "[]", "{}"}, string(value.Canonical()))
		if !isEmpty && !isComment(key, value) && !slices.Contains(strings.Fields(clientOnly), key) {
			e.warn(e.name, "the key %s has no effect here", wire.Quote(key))
		}
	}
}

func (e *entry) local() (Server, bool) {
	s := Server{Name: e.name, Dir: e.resolve(e.text("cwd"))}
	s.Env = e.envFile(e.text("envfile"))
	maps.Copy(s.Env, e.table("env"))
	for name := range s.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			e.fail("env: %s cannot name a variable", wire.Quote(name))
		}
	}
	e.own = s.Env
	known := len(e.problems)
	s.Command, s.Args = e.home(strings.TrimSpace(e.text("command"))), e.arguments()
	if words := splitCommand(s.Command, s.Dir); len(words) > 0 {
		s.Command, s.Args = words[0], append(words[1:], s.Args...)
	}
	if s.Command == "" && len(e.problems) == known {
		e.fail(`it needs "command", a string that is not empty`)
	}
	return s, true
}

func (e *entry) arguments() (args []string) {
	list := e.take("args")
	if !list.IsNothing() && !list.IsArray() {
		e.fail("args must be a list, with one string for each argument")
	}
	for arg := range list.Elements() {
		args = append(args, e.scalar("args", arg))
	}
	return args
}

func (e *entry) remote(declared bool) (Server, bool) {
	address := e.take("url", "serverurl", "httpurl")
	if address.Str() == "" {
		e.fail(`it needs "command" or "url", a string`)
		return Server{}, false
	}
	known := len(e.problems)
	s := Server{Name: e.name, URL: strings.TrimSpace(e.scalar("url", address)), Headers: map[string]string{}}
	switch u, err := url.Parse(s.URL); {
	case len(e.problems) > known: // a variable in it has been reported
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		e.warn(e.name, "left out: its url is not an http or https URL")
		return Server{}, false
	case !declared && strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/sse"):
		s.SSE = true
	}
	for name, value := range e.table("headers") {
		if value = strings.TrimSpace(value); !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			e.fail("headers: %s is not a valid header, or its value holds a control character", wire.Quote(name))
		}
		s.Headers[http.CanonicalHeaderKey(name)] = value
	}
	return s, true
}

// take removes the fields with these keys, and returns the first that is set.
func (e *entry) take(keys ...string) (value wire.Value) {
	for _, key := range keys {
		value = value.Or(e.fields[key])
		delete(e.fields, key)
	}
	return value
}

func (e *entry) flag(key string, fallback bool) bool {
	value := e.take(key)
	switch strings.ToLower(cmp.Or(value.Str(), string(value))) {
	case "true":
		return true
	case "false":
		return false
	case "", "null":
	default:
		e.fail("%s must be true or false", key)
	}
	return fallback
}

func (e *entry) text(key string) string {
	if value := e.take(key); !value.IsNothing() {
		return e.scalar(key, value)
	}
	return ""
}

// scalar gives a number or a boolean as it is written.
func (e *entry) scalar(key string, value wire.Value) string {
	if text, ok := value.Text(); ok {
		return e.expand(key, text)
	}
	if value.IsString() || value.IsNothing() || value.IsObject() || value.IsArray() {
		e.fail("%s takes only text, numbers, true and false", key)
	}
	return string(value)
}

// table leaves out a member that is null, which is how VS Code unsets one.
func (e *entry) table(key string) map[string]string {
	object, table := e.take(key), map[string]string{}
	if !object.IsNothing() && !object.IsObject() {
		e.fail("%s must be an object of names and values", key)
	}
	members := e.members(key, object)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if value := members[name]; !value.IsNothing() {
			table[name] = e.scalar(key+"."+wire.Clip(name), value)
		}
	}
	return table
}

func (e *entry) members(where string, object wire.Value) map[string]wire.Value {
	members := map[string]wire.Value{}
	for key, value := range object.Members() {
		if members[key] != nil && !isComment(key, value) {
			e.fail("%s has the key %s twice", where, wire.Quote(key))
		}
		members[key] = value
	}
	return members
}
