package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"sluice/config"
)

// serveAdmin starts the admin address, if there is one.
func (g *Gateway) serveAdmin(ctx context.Context) (stop func(), err error) {
	if g.config.Admin == "" {
		return func() {}, nil
	}
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", g.config.Admin)
	if err != nil {
		return nil, fmt.Errorf("admin: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.Handle("GET /metrics", promhttp.HandlerFor(g.metrics.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := g.current.Load().ready(r.Context(), r.URL.Query()["backend"]); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			_, _ = io.WriteString(w, "ok\n")
		}
	})
	server := &http.Server{Handler: mux, ReadTimeout: g.config.Limits.LoginTime, WriteTimeout: workTimeout, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10}
	go func() { _ = server.Serve(socket) }() // it ends only when closed
	return func() { _ = server.Close() }, nil
}

// ready returns, a line each, the reasons to send clients elsewhere. If backends are named, the others do not count.
func (g *Gateway) ready(ctx context.Context, backends []string) error {
	if g.clients.draining.Load() {
		return errors.New("draining")
	}
	var faults []string
	if err := g.catalog.Ping(ctx); err != nil {
		faults = append(faults, "the catalog cannot be read: "+err.Error())
	}
	if err := g.audit.Err(); err != nil {
		faults = append(faults, err.Error())
	}
	for _, name := range backends {
		if g.targets[name] == nil {
			faults = append(faults, fmt.Sprintf("there is no backend %q", name))
		}
	}
	for _, l := range g.config.Listeners {
		if len(backends) > 0 && !slices.Contains(backends, l.Backend) {
			continue
		}
		if err := g.targets[l.Backend].Ready(ctx, l.Protocol == config.ClickHouseHTTP); err != nil && !slices.Contains(faults, err.Error()) {
			faults = append(faults, err.Error())
		}
	}
	if faults != nil {
		return errors.New(strings.Join(faults, "\n"))
	}
	return nil
}
