package integration

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"sluice/integration/services"
)

func TestBusySessionsShareALoop(t *testing.T) {
	if _, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 0, 0, 0); errno != unix.EFAULT {
		t.Skip("sessions stay on their goroutines, since this system has no io_uring:", errno)
	}
	opsOrders(t)
	cert, key, pool := certificate(t)
	secure := ", tls: {cert: " + cert + ", key: " + key + "}}\n"
	s := serve(t, "users:", "audit: audit.jsonl\nusers:", "listeners:\n",
		"listeners:\n  - {protocol: mysql, backend: shop, address: @@securemysql"+secure+"  - {protocol: clickhouse-http, backend: events, address: @@securehttp"+secure)

	// Each counts the orders from an id on, and echoes that id, so that it would notice another's reply.
	const count = "SELECT concat(count(*), ' ', %v) FROM %s WHERE id > -%[1]v"
	var readers []func(id int) (string, error)
	for listener, options := range map[string]string{"mysql": "", "securemysql": "tls=skip-verify"} {
		text, binary := as("ana", s.Addresses[listener]).mysql(t, options), as("ana", s.Addresses[listener]).mysql(t, options)
		prepared, err := binary.PrepareContext(t.Context(), "SELECT concat(count(*), ' ', ?) FROM ops_orders")
		require.NoError(t, err)
		readers = append(readers, func(id int) (row string, err error) {
			return row, text.QueryRowContext(t.Context(), fmt.Sprintf(count, id, "ops_orders")).Scan(&row)
		}, func(id int) (row string, err error) { return row, prepared.QueryRow(id).Scan(&row) })
	}
	for _, base := range []string{"http://" + s.Addresses["http"], "https://" + s.Addresses["securehttp"]} {
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: pool}}}
		t.Cleanup(client.CloseIdleConnections)
		readers = append(readers, func(id int) (string, error) {
			response, err := client.Get(base + "/?user=ana&password=" + services.Password + "&" + query(fmt.Sprintf(count, id, "ops.orders")))
			if err != nil {
				return "", err
			}
			defer response.Body.Close()
			row, err := io.ReadAll(response.Body)
			return strings.TrimSpace(string(row)), err
		})
	}

	var protected atomic.Bool
	ctx, stop := context.WithCancel(t.Context())
	traffic, ctx := errgroup.WithContext(ctx)
	for _, read := range readers {
		traffic.Go(func() error {
			for id := 1; ctx.Err() == nil; id++ {
				filtered := protected.Load()
				if row, err := read(id); err != nil {
					return err
				} else if row != fmt.Sprint("2 ", id) && (filtered || row != fmt.Sprint("3 ", id)) {
					return fmt.Errorf("statement %d gave %q", id, row)
				}
			}
			return nil
		})
	}
	onLoops := func(count int) {
		t.Helper()
		eventually(t, fmt.Sprint(count, " sessions are on loops"), func() bool {
			return ctx.Err() != nil || opsMetric(t, s, "sluice_sessions_on_loops") == float64(count)
		})
	}
	onLoops(len(readers))
	opsProtect(t, s)
	protected.Store(true)
	onLoops(len(readers))
	opsReload(t, s, "users:", "io_uring: false\nusers:")
	onLoops(0)
	stop()
	require.NoError(t, traffic.Wait())
}
