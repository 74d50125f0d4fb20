package proxy

import (
	"context"
	"fmt"
	"net"
	"net/http"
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
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if g.clients.draining.Load() {
			http.Error(w, "draining", http.StatusServiceUnavailable)
		} else if err := g.catalog.Ping(r.Context()); err != nil {
			http.Error(w, "catalog: "+err.Error(), http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ok")
		}
	})
	server := &http.Server{Handler: mux, ReadTimeout: g.config.Limits.LoginTime}
	go func() { _ = server.Serve(socket) }() // it ends only when closed
	return func() { _ = server.Close() }, nil
}
