// Package prometheus exports a node's figures, and the Go runtime's, to Prometheus.
// Only the anillo command links it.
package prometheus

import (
	"iter"
	"net/http"
	"strings"

	prom "github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/anillodb/anillo/internal/measure"
)

// Handler is a [measure.Exporter].
func Handler(samples iter.Seq[measure.Sample]) http.Handler {
	registry := prom.NewRegistry()
	registry.MustRegister(collector(samples), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

type collector iter.Seq[measure.Sample]

// Describe declares nothing, since series come and go with tables.
func (collector) Describe(chan<- *prom.Desc) {}

func (c collector) Collect(metrics chan<- prom.Metric) {
	for s := range c {
		desc := prom.NewDesc("anillo_"+s.Name, s.Help, nil, s.Labels)
		metric, err := convert(desc, s)
		if err != nil {
			metric = prom.NewInvalidMetric(desc, err)
		}
		metrics <- metric
	}
}

func convert(desc *prom.Desc, s measure.Sample) (prom.Metric, error) {
	switch {
	case strings.HasSuffix(s.Name, "_total"):
		return prom.NewConstMetric(desc, prom.CounterValue, s.Value)
	case s.Buckets == nil:
		return prom.NewConstMetric(desc, prom.GaugeValue, s.Value)
	}
	var count uint64
	bounds, cumulative := measure.Bounds(), map[float64]uint64{}
	for i, n := range s.Buckets {
		if count += uint64(n); i < len(bounds) {
			cumulative[bounds[i]] = count
		}
	}
	return prom.NewConstHistogram(desc, count, s.Value, cumulative)
}
