package telemetry

import "time"

// LogRelayed writes a request's line and nothing else, since the replica that serves it counts it.
func (t *Telemetry) LogRelayed(r *Record) {
	if r.end, r.outcome = time.Now(), r.judge(t.verdicts); t.requestLog.Load() {
		t.logRequest(r)
	}
}
