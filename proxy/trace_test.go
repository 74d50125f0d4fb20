package proxy

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/audit"
	"sluice/backend"
	"sluice/config"
	"sluice/protocol/wire"
	"sluice/rewrite"
	"sluice/sqltext"
)

// observedSession has an audit log and metrics, and neither client nor backend.
func observedSession(t testing.TB, log *slog.Logger) *session {
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	g := &Gateway{process: &process{log: log, audit: audit.New("here", log)}, config: &config.Config{Audit: path}}
	g.current.Store(g)
	g.metrics = newMetrics(g.process)
	g.audit.Open(path)
	t.Cleanup(func() { require.NoError(t, g.audit.Close()) })
	shop, user := &target{gateway: g, Backend: &backend.Backend{Backend: &config.Backend{Name: "shop"}}}, &config.User{Name: "ana"}
	return &session{target: shop, login: user, user: user, mode: sqltext.Mode{Dialect: sqltext.MySQL},
		origin: &client{listener: &listener{target: shop, meter: g.metrics.meter("shop", config.MySQL)}}}
}

// traced does all that is done for the sake of reloads, the audit log and the metrics around one statement.
func traced(s *session, policing rewrite.Policing) {
	_, _ = s.refresh(context.Background())
	t, _ := s.begin("SELECT c FROM sbtest1 WHERE id=50133", &rewrite.Plan{Policing: policing})
	t.end(1, nil)
}

var tracedPlans = map[string]rewrite.Policing{
	"ordinary": {}, "protected": {Tables: []string{"shop.sbtest1"}, Shape: 1}, "protected, with no number": {Tables: []string{"shop.sbtest1"}},
}

func TestTracingAllocatesNothing(t *testing.T) {
	s := observedSession(t, slog.New(slog.DiscardHandler))
	for name, policing := range tracedPlans {
		require.Zero(t, testing.AllocsPerRun(1000, func() { traced(s, policing) }), name)
	}
}

func BenchmarkTracing(b *testing.B) {
	s := observedSession(b, slog.New(slog.DiscardHandler))
	for name, policing := range tracedPlans {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				traced(s, policing)
			}
		})
	}
}

func TestAPanicEndsOneConnection(t *testing.T) {
	var log bytes.Buffer
	s := observedSession(t, slog.New(slog.NewTextHandler(&log, nil)))
	near, far := net.Pipe()
	s.origin.listener.route = func(context.Context, *client) error { panic("a bug") }
	s.gateway.serveClient(t.Context(), &client{Conn: wire.NewConn(near), listener: s.origin.listener})
	_, err := far.Read(make([]byte, 1))
	require.Error(t, err)
	require.Empty(t, s.gateway.clients.all())
	require.Regexp(t, `msg=panic .* cause="a bug" stack=`, log.String())
}

func TestRefusalsAreRecordedWithoutLiterals(t *testing.T) {
	var log bytes.Buffer
	s := observedSession(t, slog.New(slog.NewTextHandler(&log, nil)))
	refusal := rewrite.Refusef(rewrite.Invalid, "the properties go wrong near y=hunter22")
	for _, text := range []string{"SET 'key=hunter22'", `SELECT sluice("SET 'key=hunter22'")`, "SET 'key=hunter22", strings.Repeat("a,", 9000) + "'key=hunter22'"} {
		s.recordRefusal(text, refusal)
	}
	require.Equal(t, 3, strings.Count(log.String(), "the properties go wrong near **********"))
	require.NotContains(t, log.String(), "hunter")
}
