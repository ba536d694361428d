package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcp-gateway/internal/policy/redact"
)

// details says how a server is launched or reached, on indented lines that hold no variable's value.
func (u *Upstream) details() string {
	var text strings.Builder
	line := func(label string, words ...string) {
		if len(words) > 0 {
			fmt.Fprintf(&text, "  %s: %s\n", label, strings.Join(quoted(words), " "))
		}
	}
	line("arguments", withoutSecrets(u.shownArgs)...)
	line("variables", slices.Sorted(maps.Keys(u.Env))...)
	if u.Command != "" {
		line("directory", string(u.Dir))
	}
	line("headers", slices.Sorted(maps.Keys(u.Headers))...)
	if u.WithholdsRoots() {
		line("roots", "withheld")
	}
	line("the client's headers", u.ForwardHeaders...)
	line("only the tools", u.Tools...)
	if u.ListedTools != nil && len(u.ListedTools) == 0 {
		text.WriteString("  no tools\n")
	}
	line("only the listed tools", u.ListedTools...)
	line("without the tools", u.ExcludeTools...)
	if u.Timeout != newUpstream().Timeout {
		line("timeout", u.Timeout.Round(time.Millisecond).String())
	}
	return text.String()
}

func quoted(words []string) []string {
	words = slices.Clone(words)
	for i, word := range words {
		if word == "" || strings.ContainsFunc(word, func(c rune) bool { return c == ' ' || c == '"' || !strconv.IsPrint(c) }) {
			words[i] = strconv.Quote(word)
		}
	}
	return words
}

// SecretName is a pattern for the end of a flag or a key whose value is a secret.
const SecretName = `(?i:key|token|secret|passw(?:or)?d|credentials?|authorization|[_-](?:pass|pwd|pat|auth))`

// withoutSecrets masks the secrets in arguments: a value that is named as one, such as --token X, and a URL's password.
// A reference to a variable stays.
func withoutSecrets(args []string) []string {
	flag, named := regexp.MustCompile(`^-.*`+SecretName+`$`), regexp.MustCompile(`(?s)(`+SecretName+`"?[=:]|(?i:bearer) |://[^/:@]*:)(.*)`)
	shown := slices.Clone(args)
	for i, arg := range args {
		switch parts := named.FindStringSubmatchIndex(arg); {
		case i > 0 && flag.MatchString(args[i-1]) && !strings.HasPrefix(arg, "$"):
			shown[i] = "***"
		case parts == nil || strings.HasPrefix(arg[parts[4]:], "$"):
		case !strings.HasPrefix(arg[parts[2]:], "://"):
			shown[i] = arg[:parts[4]] + "***"
		case strings.Contains(arg[parts[4]:], "@"):
			shown[i] = arg[:parts[4]] + "***" + arg[strings.LastIndexByte(arg, '@'):]
		}
	}
	return withoutUnnamedSecrets(shown)
}

// withoutUnnamedSecrets masks API keys of well-known formats, and the long segments
// of a URL's path, where hosted servers put keys.
func withoutUnnamedSecrets(args []string) []string {
	if len(args) == 0 {
		return nil
	}
	var rules []redact.Rule
	for _, pattern := range redact.Secrets() {
		rules = append(rules, redact.Rule{Pattern: pattern})
	}
	known, longSegment := redact.ForArguments(rules, func(string, bool) {}), regexp.MustCompile(`/[\w=%+-]{21,}`)
	for i, arg := range args {
		if start, rest, isURL := strings.Cut(arg, "://"); isURL && strings.HasSuffix(strings.TrimSuffix(start, "s"), "http") {
			arg = start + "://" + longSegment.ReplaceAllString(rest, "/***")
		}
		args[i] = known.MaskText(arg)
	}
	return args
}
