package serverlist

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"mcp-gateway/internal/base/textfile"
	"mcp-gateway/internal/wire"
)

// readJSON reads JSON that may have comments and trailing commas.
func readJSON(path string) (wire.Value, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, fmt.Errorf("%s: the file is empty", path)
	}
	// A comment on the last line needs its line end.
	standard, err := hujson.Standardize(append(text, '\n'))
	if err != nil {
		return nil, fmt.Errorf("%s: %s%s", path, describe(err), hint(err))
	}
	// Reading on would silently stop at what hujson allows and JSON does not.
	if err := json.Unmarshal(standard, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return bytes.TrimSpace(standard), nil
}

// describe leaves out the text of a faulty string, which may be a secret.
func describe(err error) string {
	text := strings.TrimPrefix(err.Error(), "hujson: ")
	if place, _, found := strings.Cut(text, "invalid literal"); found {
		return place + "this is not a JSON value"
	}
	return text
}

func hint(err error) string {
	switch text := err.Error(); {
	case strings.ContainsAny(text, "“”‘’"), strings.Contains(text, `\'`):
		return `: JSON takes only straight double quotes (")`
	case strings.Contains(text, `invalid literal: "`) && strings.Contains(text, `\`):
		return `: write each backslash in a string twice (\\)`
	}
	return ""
}

func readText(path string) ([]byte, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("%s: line %d is not UTF-8 text: save the file as UTF-8", path, number)
		}
	}
	return text, nil
}
