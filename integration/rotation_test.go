package integration

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"sluice/integration/services"
)

func TestRotationUnderLoad(t *testing.T) {
	keys := []services.Key{{ID: "FIRSTKEY", Secret: "first-secret"}, {ID: "SECONDKEY", Secret: "second-secret"}}
	require.NoError(t, stack.S3.Accept(keys[0]))
	require.NoError(t, stack.S3.Accept(keys[1]))
	require.NoError(t, stack.S3.Put("in/turn.csv", "1\n"))
	broker, err := services.StartKafka(map[string]string{"first": "first-password", "second": "second-password"}, "lineorder")
	require.NoError(t, err)
	t.Cleanup(broker.Stop)
	database(t, "turn") // dropped first: a consumer is slow to leave a broker that has gone
	require.NoError(t, stack.Vault.Put("turn-lake", keys[0].Fields()))
	require.NoError(t, stack.Vault.Put("turn-kafka", map[string]string{"username": "first", "password": "first-password"}))

	// Native sessions land on the second node, and HTTP ones on the first.
	first, second := stack.ClickHouse[0], stack.ClickHouse[1]
	s := serve(t, "secret/lake", "secret/turn-lake", "secret/kafka", "secret/turn-kafka", stack.Kafka.Address, broker.Address,
		first.Native+", "+second.Native, second.Native+", "+first.Native)
	onFirst, onSecond := as("loader", s.Addresses["http"]), as("loader", s.Addresses["native"]).native(t, clickhouse.CompressionLZ4)
	fill := strings.NewReplacer("$IN", object("in/turn.csv"), "$OUT", object("exports/turn.csv")).Replace
	for _, statement := range []string{
		"CREATE TABLE turn.file (n Int8) ENGINE = S3('$IN')", "CREATE TABLE turn.function AS s3('$IN', 'CSV', 'n Int8')", "CREATE VIEW turn.seen AS SELECT * FROM s3('$IN')",
		"CREATE TABLE turn.source (n Int8) ENGINE = Null", "CREATE TABLE turn.target (n Int8) ENGINE = S3('$OUT')",
		"CREATE MATERIALIZED VIEW turn.pump TO turn.target AS SELECT n FROM turn.source",
	} {
		onFirst.run(t, fill(statement))
		_, err := onSecond.Exec(fill(statement))
		require.NoError(t, err)
	}
	onFirst.run(t, kafkaTable("turn.queue", broker.Address, "lineorder", "etl-turn", ""))
	onFirst.run(t, "CREATE MATERIALIZED VIEW turn.messages ENGINE = Memory AS SELECT * FROM turn.queue")
	consumes := func(message string) {
		require.NoError(t, broker.Produce("lineorder", "1,"+message))
		eventually(t, "the consumer gets "+message, func() bool { return strings.Contains(onNode(t, 0, "SELECT * FROM turn.messages"), message) })
	}
	consumes("OLD")

	var rounds atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	load, failed := errgroup.WithContext(ctx)
	work := []string{"SELECT * FROM s3('$IN')", "SELECT * FROM turn.file", "SELECT * FROM turn.function", "SELECT * FROM turn.seen",
		"SELECT * FROM s3Cluster('main', '$IN')", "INSERT INTO turn.source SETTINGS s3_truncate_on_insert = 1 SELECT 1"}
	load.Go(func() error {
		for ; ctx.Err() == nil; rounds.Add(1) {
			for _, statement := range work {
				if r, err := onFirst.request("", strings.NewReader(fill(statement))); err != nil || r.status != http.StatusOK {
					return fmt.Errorf("%s on the first node: %s: %w", statement, r.body, err)
				}
			}
		}
		return nil
	})
	load.Go(func() error {
		for i := 0; ctx.Err() == nil; i++ {
			if _, err := onSecond.Exec(fill(work[i%len(work)])); err != nil {
				return fmt.Errorf("%s on the second node: %w", work[i%len(work)], err)
			}
		}
		return nil
	})
	carryOn := func() {
		target := rounds.Load() + 10
		eventually(t, "the load goes on", func() bool { return rounds.Load() >= target || failed.Err() != nil })
	}
	carryOn()

	require.NoError(t, stack.Vault.Put("turn-lake", keys[1].Fields()))
	require.NoError(t, stack.Vault.Put("turn-kafka", map[string]string{"username": "second", "password": "second-password"}))
	eventually(t, "the log says that the old keys are out of use", func() bool {
		return strings.Contains(s.Log(), `new keys are in use" backend=events credential=lake`) && strings.Contains(s.Log(), `new keys are in use" backend=events credential=orders`)
	})
	require.NoError(t, stack.S3.Revoke(keys[0]))
	var renewed atomic.Bool
	broker.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		login := string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes)
		if strings.Contains(login, "second-password") {
			renewed.Store(true)
		}
		if strings.Contains(login, "first-password") {
			return nil, kerr.SaslAuthenticationFailed, true
		}
		return nil, nil, false
	})
	// Dropping the consumer's connection makes it log in again.
	broker.ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, kerr.NetworkException, true })
	eventually(t, "the consumer logs in with the new password", renewed.Load)
	consumes("NEW")
	carryOn()
	stop()
	require.NoError(t, load.Wait())
}
