package daemon

import (
	"maps"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// metricWriter sends Prometheus the values of metrics that share a set of labels.
type metricWriter struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

// with returns a writer that has further labels, given as pairs of a name and a value.
func (w metricWriter) with(pairs ...string) metricWriter {
	labels := prometheus.Labels{}
	maps.Copy(labels, w.labels)
	for i := 0; i < len(pairs); i += 2 {
		// Sinks choose their own names, and Prometheus refuses a value that is not UTF-8.
		labels[pairs[i]] = strings.ToValidUTF8(pairs[i+1], "\uFFFD")
	}
	return metricWriter{out: w.out, labels: labels}
}

func (w metricWriter) desc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("ssdbjet_"+name, help, nil, w.labels)
}

// put sends a counter if the name ends in "_total", and otherwise a gauge.
func (w metricWriter) put(name, help string, value float64) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	w.out <- prometheus.MustNewConstMetric(w.desc(name, help), kind, value)
}

// flag sends a gauge that is 1 if set is true, and otherwise 0.
func (w metricWriter) flag(name, help string, set bool) {
	value := 0.0
	if set {
		value = 1
	}
	w.put(name, help, value)
}
