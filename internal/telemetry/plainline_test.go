package telemetry

import (
	"bytes"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"
)

func TestPlainLineIsWhatSlogWritesOrIsLeftToSlog(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const rounds = 3000
	plain := 0
	for range rounds {
		text := []string{"tools/call", "<a&b>", "é", "\u2028", "a" + string([]byte{byte(random.IntN(256))})}[random.IntN(5)]
		attrs := []slog.Attr{
			slog.String("name", text), slog.Int("code", random.IntN(70000)-35000),
			slog.Float64("duration_ms", milliseconds(time.Duration(random.Int64N(1<<random.IntN(62))))),
			slog.Any("missing_claims", []string{"groups"}),
		}[:1+random.IntN(4)]
		at := time.Unix(random.Int64N(1<<32), random.Int64N(1000)*1e6).In(time.FixedZone("", 1800*random.IntN(3)))
		record := slog.NewRecord(at, either(random.IntN(2) == 0, slog.LevelInfo, slog.LevelWarn), requestMessage, 0)
		record.AddAttrs(attrs...)
		var want bytes.Buffer
		if err := slog.NewJSONHandler(&want, nil).Handle(t.Context(), record); err != nil {
			t.Fatal(err)
		}
		if got, ok := appendPlainLine(nil, at, record.Level, attrs); ok && string(got) != want.String() {
			t.Fatalf("got  %swant %s", got, &want)
		} else if ok {
			plain++
		}
	}
	if plain < rounds/10 || plain > rounds*9/10 {
		t.Errorf("%d of %d lines were plain, so one side is hardly tested", plain, rounds)
	}
}
