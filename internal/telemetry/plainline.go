package telemetry

import (
	"log/slog"
	"strconv"
	"time"
)

// appendPlainLine appends the bytes that slog's JSON handler writes for a request, in a fraction of its time.
// It takes only numbers and text that needs no escape, as nearly all lines have. For any other line it is not ok.
func appendPlainLine(line []byte, at time.Time, level slog.Level, attrs []slog.Attr) (_ []byte, ok bool) {
	line = at.AppendFormat(append(line, `{"time":"`...), time.RFC3339Nano)
	line = append(append(line, `","level":"`...), level.String()...)
	line = append(line, `","msg":"`+requestMessage+`"`...)
	for i := range attrs {
		line = append(append(append(line, `,"`...), attrs[i].Key...), `":`...)
		switch value := attrs[i].Value; value.Kind() {
		case slog.KindString:
			text := value.String()
			if !isPlain(text) {
				return nil, false
			}
			line = append(append(append(line, '"'), text...), '"')
		case slog.KindInt64:
			line = strconv.AppendInt(line, value.Int64(), 10)
		case slog.KindFloat64: // a duration, which needs no exponent
			line = strconv.AppendFloat(line, value.Float64(), 'f', -1, 64)
		default:
			return nil, false
		}
	}
	return append(line, "}\n"...), true
}

func isPlain(text string) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}
