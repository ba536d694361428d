package serverlist

import (
	"os"
	"path/filepath"
	"strings"

	"mcp-gateway/internal/wire"
)

// expand replaces each ${...} in text. What comes in is not expanded again.
func (e *entry) expand(key, text string) string {
	var expanded strings.Builder
	for {
		before, rest, opened := strings.Cut(text, "${")
		reference, after, closed := strings.Cut(rest, "}")
		if !opened || !closed {
			return expanded.String() + text
		}
		if strings.Contains(reference, "${") {
			e.fail("%s: one ${…} inside another is not supported", key)
			return ""
		}
		expanded.WriteString(before + e.variable(key, reference))
		text = after
	}
}

func (e *entry) variable(key, reference string) string {
	switch reference {
	case "workspaceFolder", "workspaceRoot", "CLAUDE_PLUGIN_ROOT", "CLAUDE_PROJECT_DIR":
		return e.workspace
	case "workspaceFolderBasename":
		return filepath.Base(e.workspace)
	case "userHome":
		return e.home("~")
	case "pathSeparator", "/":
		return string(filepath.Separator)
	}
	written := "${" + reference + "}"
	name, fallback, hasFallback := strings.Cut(strings.TrimPrefix(reference, "env:"), ":-")
	value, isSet := os.LookupEnv(name)
	_, isOwn := e.own[name]
	switch {
	case strings.Contains(name, ":"):
		e.fail("%s: only the editor can fill in %s: put the value in a variable, and write ${env:NAME}", key, wire.Quote(written))
	case hasFallback && value == "":
		return fallback
	case isSet:
	case isOwn && name == reference:
		return written // the server fills it in from its own env, as mcp-remote and a shell do
	case isOwn:
		return e.own[name]
	default:
		e.fail("%s: the environment variable %s is not set", key, wire.Quote(name))
	}
	return value
}

// home expands a leading ~.
func (e *entry) home(path string) string {
	if path != "~" && !strings.HasPrefix(path, "~/") && !strings.HasPrefix(path, `~\`) {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		e.fail("the home directory is unknown: %v", err)
	}
	return home + path[1:]
}

// resolve makes a path absolute, from the workspace.
func (e *entry) resolve(path string) string {
	if path = e.home(path); filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(e.workspace, path)
}
