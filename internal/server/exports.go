package server

import (
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hopsight/hopsight/internal/export"
	"github.com/hopsight/hopsight/internal/model"
)

// pageURL is the address for links in alerts. Nobody can follow one to 0.0.0.0.
func (w *web) pageURL() string {
	addr := w.listener.Addr().(*net.TCPAddr)
	host, err := os.Hostname()
	if err != nil || !addr.IP.IsUnspecified() {
		return w.url()
	}
	return strings.Replace(w.url(), addr.String(), net.JoinHostPort(host, strconv.Itoa(addr.Port)), 1)
}

func (s *Server) newExports(plan *export.Plan, now model.Time) *export.Exports {
	return export.New(plan, now, export.Options{PageURL: s.web.pageURL(), Echo: s.options.EchoPoints, Log: s.log})
}

// exportMetrics holds the collector up only while the counts are copied.
type exportMetrics struct{ *collector }

// Describe leaves the metrics unchecked: which there are depends on the traffic.
func (exportMetrics) Describe(chan<- *prometheus.Desc) {}

func (m exportMetrics) Collect(ch chan<- prometheus.Metric) {
	standings := m.state().SLOs
	m.mu.Lock()
	send := m.exports.Metrics(standings)
	m.mu.Unlock()
	send(ch)
}
