package admin

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"mcp-gateway/internal/telemetry"
)

// view adds to a report the figures that only the page shows.
type view struct {
	report

	// Rate is the requests a second over the last ten seconds.
	Rate, ErrorPercent        float64
	Streams, Targets, Healthy int
	RateChart, LatencyChart   chart
}

func newView(r report) view {
	v := view{report: r, RateChart: rateChart(r.Traffic), LatencyChart: latencyChart(r.Traffic)}
	const recent = 10 * time.Second
	for _, t := range r.Traffic[len(r.Traffic)-int(recent/telemetry.Period):] {
		v.Rate += float64(t.Requests) / recent.Seconds()
	}
	v.ErrorPercent = 100 * float64(r.Total.Errors) / float64(max(r.Total.Requests, 1))
	for _, open := range r.OpenStreams {
		v.Streams += open
	}
	for _, u := range r.Upstreams {
		v.Targets += len(u.Targets)
		for _, target := range u.Targets {
			if target.Healthy {
				v.Healthy++
			}
		}
	}
	return v
}

// number keeps two or three digits that matter.
func number(n float64) string {
	scale := 1.0
	if n < 1 {
		scale = 100
	} else if n < 10 {
		scale = 10
	}
	return strconv.FormatFloat(math.Round(n*scale)/scale, 'f', -1, 64)
}

func latency(ms float64) string {
	switch {
	case ms == 0:
		return "–"
	case ms < 1000:
		return number(ms) + " ms"
	}
	return number(ms/1000) + " s"
}

func age(now, then time.Time) string {
	const day = 24 * time.Hour
	switch d := now.Sub(then); {
	case d < time.Minute:
		return fmt.Sprintf("%d s", max(d, 0)/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute)
	default:
		return fmt.Sprintf("%d days", d/day)
	}
}
