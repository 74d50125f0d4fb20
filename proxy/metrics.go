package proxy

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"sluice/audit"
	"sluice/protocol/wire"
)

// metrics are those that count what happens. A census gives the rest.
type metrics struct {
	registry                        *prometheus.Registry
	durations                       *prometheus.HistogramVec
	rows, refusals, logins, reloads *prometheus.CounterVec
	panics                          prometheus.Counter
	stale                           prometheus.Gauge
}

func newMetrics(p *process) *metrics {
	registry := prometheus.NewRegistry()
	prefixed := prometheus.WrapRegistererWithPrefix("sluice_", registry)
	prefixed.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), census{p})
	add := promauto.With(prefixed)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	add.NewCounterFunc(prometheus.CounterOpts{Name: "audit_lost_lines_total", Help: "Audit lines dropped while the log could not be written."},
		func() float64 { return float64(p.audit.Lost()) })
	return &metrics{
		registry: registry,
		durations: add.NewHistogramVec(prometheus.HistogramOpts{Name: "statement_duration_seconds", Help: "Time from a statement's plan to the end of its reply.",
			Buckets: []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 60, 600}}, []string{"backend", "protocol", "outcome"}),
		rows:     counter("rows_total", "Rows that statements returned or changed, where the reply tells.", "backend", "protocol"),
		refusals: counter("refusals_total", "Statements and connections that Sluice refused.", "backend", "cause"),
		logins:   counter("logins_total", "Logins.", "backend", "outcome"),
		reloads:  counter("reloads_total", "Reloads of the configuration.", "outcome"),
		panics:   add.NewCounter(prometheus.CounterOpts{Name: "panics_total", Help: "Sessions that a panic ended."}),
		stale:    add.NewGauge(prometheus.GaugeOpts{Name: "last_reload_failed", Help: "Whether the last reload was refused."}),
	}
}

func (m *metrics) reloaded(err error) {
	outcome := audit.OK
	if err != nil {
		outcome = audit.Failed
	}
	m.reloads.WithLabelValues(string(outcome)).Inc()
	m.stale.Set(oneIf(err != nil))
}

// A meter holds a listener's series, so that a statement need not look them up.
type meter struct {
	ok, failed prometheus.Observer
	rows       prometheus.Counter
}

func (m *metrics) meter(backend, protocol string) *meter {
	return &meter{m.durations.WithLabelValues(backend, protocol, string(audit.OK)), m.durations.WithLabelValues(backend, protocol, string(audit.Failed)),
		m.rows.WithLabelValues(backend, protocol)}
}

func (m *meter) observe(rows uint64, took time.Duration, err error) {
	if err != nil {
		m.failed.Observe(took.Seconds())
	} else {
		m.ok.Observe(took.Seconds())
	}
	if rows != 0 && rows != audit.UnknownRows {
		m.rows.Add(float64(rows))
	}
}

// A census reports the state of the process when it is asked.
type census struct{ *process }

var (
	sessionsMetric    = prometheus.NewDesc("sessions", "Open connections.", []string{"backend", "protocol", "state"}, nil)
	loopsMetric       = prometheus.NewDesc("sessions_on_loops", "Busy sessions whose system calls are batched by io_uring.", nil, nil)
	backendMetric     = prometheus.NewDesc("backend_up", "Whether an address of a backend answers.", []string{"backend", "address"}, nil)
	catalogMetric     = prometheus.NewDesc("catalog_up", "Whether the catalog can be read.", nil, nil)
	auditMetric       = prometheus.NewDesc("audit_up", "Whether the audit log can be written.", nil, nil)
	transfersMetric   = prometheus.NewDesc("transfers", "Transfers that are running.", nil, nil)
	secretsMetric     = prometheus.NewDesc("secrets_failing", "Files and Vault paths whose last reading failed.", nil, nil)
	certificateMetric = prometheus.NewDesc("certificate_expiry_timestamp_seconds", "When a listener's certificate ends.", []string{"listener"}, nil)
)

// Describe implements prometheus.Collector. By describing nothing it may report series that come and go.
func (census) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c census) Collect(out chan<- prometheus.Metric) {
	gauge := func(metric *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(metric, prometheus.GaugeValue, value, labels...)
	}
	g, sessions := c.current.Load(), map[[3]string]float64{}
	for address, l := range g.listeners {
		for _, state := range []string{"login", "idle", "running"} {
			sessions[[3]string{l.target.Name, l.protocol, state}] = 0
		}
		if l.tls != nil {
			gauge(certificateMetric, float64(l.certificate().Certificates[0].Leaf.NotAfter.Unix()), address)
		}
	}
	for _, each := range c.clients.all() {
		sessions[[3]string{each.listener.target.Name, each.listener.protocol, each.state()}]++
	}
	for labels, count := range sessions {
		gauge(sessionsMetric, count, labels[:]...)
	}
	for name, t := range g.targets {
		for address, up := range t.Health() {
			gauge(backendMetric, oneIf(up), name, address)
		}
	}
	gauge(loopsMetric, float64(wire.OnLoops()))
	gauge(catalogMetric, oneIf(c.catalog.Ping(context.Background()) == nil))
	gauge(auditMetric, oneIf(c.audit.Err() == nil))
	gauge(transfersMetric, float64(c.transfers.running.Load()))
	gauge(secretsMetric, float64(c.store.Failing()))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
