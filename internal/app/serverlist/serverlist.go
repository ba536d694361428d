// Package serverlist reads the lists of servers that Claude Desktop, Claude Code,
// Cursor and VS Code keep.
package serverlist

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"mcp-gateway/internal/wire"
)

// List is what a file holds, in the file's order.
type List struct {
	Servers []Server
	// Warnings say what was left out, renamed or ignored, and why.
	Warnings []string
	// Files are the list itself and those it refers to.
	Files []string
}

// Server has a Command or a URL.
type Server struct {
	// Name is unique, holds only ASCII letters, digits and "_.-", and begins with neither of the last two.
	Name    string
	Command string
	Args    []string
	Env     map[string]string
	Dir     string
	URL     string
	Headers map[string]string
	// SSE means that the URL speaks the deprecated HTTP+SSE transport.
	SSE bool
}

// reader gathers a file's servers, and all of its faults.
type reader struct {
	path     string
	list     List
	problems []error
}

// Read reads a list. With an error, the list has only its Files.
func Read(path string) (List, error) {
	r := reader{path: path, list: List{Files: []string{path}}}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return r.list, err
	}
	root, err := readJSON(path)
	if err != nil {
		return r.list, err
	}
	if workspace := workspaceOf(absolute); !r.sections(root, workspace) {
		r.bareEntries(root, workspace)
	}
	if len(r.problems) > 0 {
		return List{Files: r.list.Files}, errors.Join(r.problems...)
	}
	r.makeNamesSafe()
	return r.list, nil
}

// workspaceOf returns the project that a list belongs to, where its servers run.
func workspaceOf(path string) string {
	dir := filepath.Dir(path)
	if name := filepath.Base(dir); name == ".vscode" || name == ".cursor" {
		return filepath.Dir(dir)
	}
	return dir
}

// sections reads each place where a client keeps servers, and reports whether there was one.
func (r *reader) sections(object wire.Value, workspace string) (found bool) {
	for key, value := range object.Members() {
		switch key {
		case "mcpServers", "servers", "mcp.servers":
			r.entries(key, value, workspace, nil)
			found = true
		case "mcp", "settings": // VS Code's settings and workspace files
			found = r.sections(value, workspace) || found
		}
	}
	return r.projects(object.Get("projects")) || found
}

// projects reads Claude Code's own file as Claude Code does: the servers of the
// project in the working directory join the user's, and replace those of the same name.
func (r *reader) projects(projects wire.Value) (found bool) {
	here, _ := os.Stat(".")
	for dir, project := range projects.Members() {
		servers := project.Get("mcpServers")
		found = found || servers != nil
		if there, err := os.Stat(dir); err == nil && os.SameFile(here, there) {
			disabled := project.Get("disabledMcpServers").Strings()
			r.list.Servers = slices.DeleteFunc(r.list.Servers, func(s Server) bool {
				return servers.Get(s.Name) != nil || slices.Contains(disabled, s.Name)
			})
			r.entries("projects."+dir+".mcpServers", servers, dir, disabled)
			continue
		}
		for name := range servers.Members() {
			r.warn(name, "left out: it belongs to the project %s, so start the gateway there", dir)
		}
	}
	return found
}

// bareEntries reads a file with no section, as a Claude Code plugin's is.
func (r *reader) bareEntries(root wire.Value, workspace string) {
	for _, value := range root.Members() {
		if value.Get("command").IsString() || value.Get("url").IsString() {
			r.entries("", root, workspace, nil)
			return
		}
	}
	r.problems = append(r.problems, fmt.Errorf(`%s: no list of servers: expected an object with "mcpServers" or "servers"`, r.path))
}

func (r *reader) entries(section string, entries wire.Value, workspace string, disabled []string) {
	if !entries.IsNothing() && !entries.IsObject() {
		r.problems = append(r.problems, fmt.Errorf("%s: %s must be an object with a member for each server", r.path, wire.Quote(section)))
	}
	for name, value := range entries.Members() {
		if slices.Contains(disabled, name) || isComment(name, value) {
			continue
		}
		e := entry{reader: r, name: name, workspace: workspace}
		server, served := e.read(value)
		switch {
		case !served:
		case slices.ContainsFunc(r.list.Servers, func(s Server) bool { return s.Name == name }):
			e.fail("it is listed twice: remove or rename one")
		default:
			r.list.Servers = append(r.list.Servers, server)
		}
	}
}

// isComment knows the keys that stand in for comments where JSON has none.
func isComment(key string, value wire.Value) bool {
	return !value.IsObject() && key != "" && slices.Contains([]byte("/_#$"), key[0])
}

func (r *reader) warn(name, format string, args ...any) {
	r.list.Warnings = append(r.list.Warnings, r.about(name, format, args...))
}

func (r *reader) about(name, format string, args ...any) string {
	return fmt.Sprintf("%s: server %s: %s", r.path, wire.Quote(name), fmt.Sprintf(format, args...))
}
