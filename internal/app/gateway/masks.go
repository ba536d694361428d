package gateway

import (
	"context"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"

	"mcp-gateway/internal/app/config"
)

// shortestSecret is the least length that is masked. A shorter value is too likely to be an ordinary word.
const shortestSecret = 6

// secretMasks hide the secrets in a server's settings: the values of its variables and headers,
// the passwords and query values of URLs, and the arguments that are named as secrets.
func secretMasks(u *config.Upstream) *strings.Replacer {
	masks := map[string]string{}
	texts := append(slices.Collect(maps.Values(u.Env)), strings.Join(u.Args, " "))
	for _, t := range u.Targets {
		texts = append(texts, string(t.URL))
	}
	secret := regexp.MustCompile(`(?i)://[^/:@\s]*:([^@\s]+)@|[?&][^=&\s]+=([^&\s]+)|` +
		`(?:(?:key|token|secret|password|authorization)[\w-]*|` + `(?i:key|token|secret|passw(?:or)?d|credentials?|authorization|[_-](?:pass|pwd|pat|auth))` + `)[=: ]+(?:bearer |basic )?(\S+)`)
	for rest := strings.Join(texts, "\n"); ; {
		found := secret.FindStringSubmatchIndex(rest)
		if found == nil {
			break
		}
		// What was taken for a value may be the next flag, as in --use-credentials --token X, so the search goes on from it.
		start, end := max(found[2], found[4], found[6]), max(found[3], found[5], found[7])
		masks[rest[start:end]] = "[hidden]"
		rest = rest[start:]
	}
	for name, value := range u.Headers {
		masks[value[strings.LastIndexByte(value, ' ')+1:]] = "[" + name + "]"
	}
	for name, value := range u.Env {
		for line := range strings.Lines(value) {
			masks[strings.TrimSpace(line)] = "[" + name + "]"
		}
	}
	var pairs []string
	for _, value := range slices.SortedFunc(maps.Keys(masks), func(a, b string) int { return len(b) - len(a) }) {
		if len(value) >= shortestSecret {
			pairs = append(pairs, value, masks[value])
		}
	}
	return strings.NewReplacer(pairs...)
}

// maskingHandler hides a server's secrets in the fields of the log that quote it.
type maskingHandler struct {
	slog.Handler
	masks *strings.Replacer
}

func (h maskingHandler) Handle(ctx context.Context, r slog.Record) error {
	masked := slog.NewRecord(r.Time, r.Level, r.Message, r.PC)
	for field := range r.Attrs {
		if field.Value.Kind() == slog.KindString && (field.Key == "text" || field.Key == "stderr" || field.Key == "error") {
			field.Value = slog.StringValue(h.masks.Replace(field.Value.String()))
		}
		masked.AddAttrs(field)
	}
	return h.Handler.Handle(ctx, masked)
}

func (h maskingHandler) WithAttrs(fields []slog.Attr) slog.Handler {
	return maskingHandler{h.Handler.WithAttrs(fields), h.masks}
}

func (h maskingHandler) WithGroup(name string) slog.Handler {
	return maskingHandler{h.Handler.WithGroup(name), h.masks}
}
