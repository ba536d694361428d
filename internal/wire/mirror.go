package wire

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"
)

// IsModern tells a request's era from its message, which is nil for GET and
// DELETE, and from its headers.
func IsModern(m *Message, header http.Header) bool {
	if m != nil && m.Version != nil {
		return true
	}
	if m != nil && m.Method == MethodInitialize {
		return false
	}
	for _, version := range header[HeaderVersion] {
		if !IsLegacyVersion(version) {
			return true
		}
	}
	return false
}

// CheckMirrored checks a modern message's _meta and the headers that mirror its
// version, method and name, and returns the version that they agree on.
func CheckMirrored(m *Message, header http.Header) (version string, err error) {
	switch {
	case m.Kind == Response:
		return "", ReasonInvalidMessage.Refuse("a client sends no responses in protocol %s", ModernVersion)
	case m.Kind == Notification && m.Version == nil:
		version = header.Get(HeaderVersion)
	case !m.Version.IsString():
		return "", ReasonMissingMeta.Refuse("params._meta needs %s, a string", MetaVersion)
	case m.Kind == Request && !m.Capabilities.IsObject():
		return "", ReasonMissingMeta.Refuse("params._meta needs %s, an object", MetaCapabilities)
	default:
		version = m.Version.Str()
	}
	if err := checkPlain(header, HeaderVersion, version); err != nil {
		return "", err
	}
	// The specification asks no Mcp-Method of a notification, but one that is sent must be true.
	if m.Kind == Request || header[HeaderMethod] != nil {
		if err := checkPlain(header, HeaderMethod, m.Method); err != nil {
			return "", err
		}
	}
	return version, checkName(m, header)
}

// CheckLegacyVersion refuses a legacy request that names two versions.
func CheckLegacyVersion(header http.Header) error {
	if len(header[HeaderVersion]) > 1 {
		_, err := singleValue(header, HeaderVersion)
		return err
	}
	return nil
}

func checkPlain(header http.Header, name, want string) error {
	got, err := singleValue(header, name)
	if err == nil && got != want {
		return differs(name, got, want)
	}
	return err
}

func checkName(m *Message, header http.Header) error {
	want, named := m.Name, m.named
	if NameKey(m.Method) == "" {
		if header[HeaderName] == nil {
			return nil
		}
		// An extension's method may mirror a name too.
		want, named = m.Params.Get("name").Or(m.Params.Get("uri")).Or(m.Params.Get("taskId")).Text()
	} else if header[HeaderName] == nil && !mirrorsName(m.Method) {
		return nil
	}
	got, err := decoded(header, HeaderName)
	switch {
	case err != nil:
		return err
	case !named:
		return ReasonHeaderMismatch.Refuse("%s is %s, but the body names nothing", HeaderName, Quote(got))
	case got != want:
		return differs(HeaderName, got, want)
	}
	return nil
}

func mirrorsName(method string) bool {
	return slices.Contains([]string{MethodCallTool, MethodGetPrompt, MethodReadResource, MethodGetTask, MethodUpdateTask, MethodCancelTask}, method)
}

func differs(name, got, want string) error {
	return ReasonHeaderMismatch.Refuse("%s is %s, but the body says %s", name, Quote(got), Quote(want))
}

// singleValue returns the one well-formed value of a header.
func singleValue(header http.Header, name string) (string, error) {
	switch values := header[name]; {
	case len(values) == 0:
		return "", ReasonHeaderMismatch.Refuse("the %s header is missing", name)
	case len(values) > 1:
		return "", ReasonHeaderMismatch.Refuse("the %s header is repeated", name)
	case !isHeaderText(values[0]):
		return "", ReasonHeaderMismatch.Refuse("the %s header holds characters that need the %s…%s form", name, base64Prefix, base64Suffix)
	default:
		return values[0], nil
	}
}

const base64Prefix, base64Suffix = "=?base64?", "?="

// decoded returns the single value of a header that may be in the base64 form.
func decoded(header http.Header, name string) (string, error) {
	value, err := singleValue(header, name)
	payload, wrapped := cutBase64(value)
	if !wrapped {
		return value, err
	}
	text, err := base64.StdEncoding.Strict().DecodeString(payload)
	if err != nil || !utf8.Valid(text) {
		return "", ReasonHeaderMismatch.Refuse("the %s header is not valid base64 of UTF-8 text", name)
	}
	return string(text), nil
}

func cutBase64(value string) (payload string, wrapped bool) {
	if payload, wrapped = strings.CutPrefix(value, base64Prefix); !wrapped {
		return "", false
	}
	return strings.CutSuffix(payload, base64Suffix)
}

func isHeaderText(value string) bool {
	return !strings.ContainsFunc(value, func(c rune) bool { return (c < ' ' || c > '~') && c != '\t' })
}

// EncodeHeader returns text as a header value, in the base64 form if need be.
func EncodeHeader(text string) string {
	looksWrapped := strings.HasPrefix(text, base64Prefix) && strings.HasSuffix(text, base64Suffix)
	if isHeaderText(text) && !looksWrapped && strings.Trim(text, " \t") == text {
		return text
	}
	return base64Prefix + base64.StdEncoding.EncodeToString([]byte(text)) + base64Suffix
}

// Mirror sets the version, method and name headers of a modern message.
func Mirror(header http.Header, m *Message) {
	header.Set(HeaderVersion, m.Version.Or(String(ModernVersion)).Str())
	header.Set(HeaderMethod, EncodeHeader(m.Method))
	header.Del(HeaderName)
	if mirrorsName(m.Method) {
		header.Set(HeaderName, EncodeHeader(m.Name))
	}
}

// IsMirrored reports whether a header mirrors a method, a name or an argument.
func IsMirrored(name string) bool {
	return name == HeaderMethod || name == HeaderName || strings.HasPrefix(name, HeaderParamPrefix)
}

// LooksLike compares header names as CGI-style servers do, for which X-User, X_User and
// X.User are all HTTP_X_USER.
func LooksLike(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) {
		if cgiByte(a[i]) != cgiByte(b[i]) {
			return false
		}
	}
	return true
}

func cgiByte(c byte) byte {
	switch {
	case 'a' <= c && c <= 'z':
		return c - 'a' + 'A'
	case 'A' <= c && c <= 'Z', '0' <= c && c <= '9':
		return c
	}
	return '_'
}
