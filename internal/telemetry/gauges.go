package telemetry

import (
	"maps"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"mcp-gateway/internal/base/status"
)

// gauges reads the present state at each scrape, so that a target that a
// reload has removed leaves no series behind.
type gauges struct {
	metrics *metrics
	gateway func() status.Gateway

	streams, healthy, inFlight, children, reloaded, degraded *prometheus.Desc
}

func newGauges(m *metrics, gateway func() status.Gateway) *gauges {
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(prefix+name, help, labels, nil)
	}
	return &gauges{
		metrics:  m,
		gateway:  gateway,
		streams:  desc("open_streams", "Replies that are being relayed as streams of events.", "endpoint"),
		healthy:  desc("upstream_healthy", "1 if the target gets requests, 0 while it is ejected.", "upstream", "target"),
		inFlight: desc("upstream_in_flight", "Calls that the upstream is working on.", "upstream"),
		children: desc("children", "Processes that are running.", "upstream"),
		reloaded: desc("last_reload_successful", "0 while the configuration in force is older than a file that failed to load."),
		degraded: desc("rate_limit_store_degraded", "1 while Redis is out of reach and this replica limits alone."),
	}
}

func (g *gauges) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{g.streams, g.healthy, g.inFlight, g.children, g.reloaded, g.degraded} {
		out <- desc
	}
}

func (g *gauges) Collect(out chan<- prometheus.Metric) {
	emit := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	gateway := g.gateway()
	for endpoint, open := range g.metrics.streams.snapshot(gateway.Endpoints) {
		emit(g.streams, open, endpoint)
	}
	for _, u := range gateway.Upstreams {
		inFlight := 0
		healthy := map[string]bool{} // targets that differ only in their query share an address
		for _, target := range u.Targets {
			soFar, seen := healthy[target.Address]
			healthy[target.Address] = target.Healthy && (soFar || !seen)
			inFlight += target.InFlight
		}
		for address, ok := range healthy {
			emit(g.healthy, either(ok, 1, 0), u.Name, address)
		}
		for _, child := range u.Children {
			inFlight += child.InFlight
		}
		emit(g.inFlight, inFlight, u.Name)
		emit(g.children, len(u.Children), u.Name)
	}
	emit(g.reloaded, either(g.metrics.reloadFailed.Load(), 0, 1))
	degraded := g.metrics.degraded.Load()
	emit(g.degraded, either(degraded != nil && *degraded != nil && (*degraded)(), 1, 0))
}

// streamCounts are the open streams of each endpoint.
type streamCounts struct {
	mu   sync.Mutex
	open map[string]int
}

func (s *streamCounts) add(endpoint string, delta int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[string]int{}
	}
	if s.open[endpoint] += delta; s.open[endpoint] == 0 {
		delete(s.open, endpoint)
	}
}

// snapshot also has a zero for each of the endpoints that is idle.
func (s *streamCounts) snapshot(endpoints []status.Endpoint) map[string]int {
	counts := map[string]int{}
	for _, endpoint := range endpoints {
		counts[endpoint.Path] = 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(counts, s.open)
	return counts
}
