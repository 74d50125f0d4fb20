package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sluice/catalog"
	"sluice/credentials"
	"sluice/external"
	"sluice/external/format"
	"sluice/external/rows"
	"sluice/external/store"
	"sluice/external/table"
	"sluice/integration/services"
)

// A fault strikes one of a writer's calls to the store or the catalog.
type fault struct {
	at int
	// after means that the call takes effect and only its answer is lost. fatal means that no later call gets through.
	after, fatal bool
	// between runs after each call from the fault on.
	between func()

	mu    sync.Mutex
	calls int
}

var errInjected = errors.New("injected fault")

func (f *fault) call(do func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls++
	if f.calls == f.at && !f.after || f.calls > f.at && f.fatal {
		return errInjected
	}
	err := do()
	if f.calls >= f.at {
		f.between()
	}
	if f.calls == f.at {
		return errInjected
	}
	return err
}

// RoundTrip answers a struck call with a status that the SDK does not try again.
func (f *fault) RoundTrip(request *http.Request) (response *http.Response, err error) {
	if errors.Is(f.call(func() error {
		response, err = plainClient.Transport.RoundTrip(request) //nolint:bodyclose // the SDK closes it
		return err
	}), errInjected) {
		if response != nil {
			_ = response.Body.Close()
		}
		return &http.Response{StatusCode: http.StatusBadRequest, Body: http.NoBody, Header: http.Header{}, Request: request}, nil
	}
	return response, err
}

// faultyLedger strikes the calls that a write makes.
type faultyLedger struct {
	*catalog.Catalog
	*fault
}

func (l faultyLedger) BeginWrite(ctx context.Context, h catalog.Holder, w catalog.Write, lease time.Duration) (earlier []catalog.Write, err error) {
	err = l.call(func() error { earlier, err = l.Catalog.BeginWrite(ctx, h, w, lease); return err })
	return earlier, err
}

func (l faultyLedger) Advance(ctx context.Context, h catalog.Holder, w *catalog.Write, to catalog.State) error {
	next := *w
	err := l.call(func() error { return l.Catalog.Advance(ctx, h, &next, to) })
	if err == nil {
		*w = next
	}
	return err
}

func (l faultyLedger) HoldWrite(ctx context.Context, h catalog.Holder, id string, lease time.Duration) error {
	return l.call(func() error { return l.Catalog.HoldWrite(ctx, h, id, lease) })
}

func (l faultyLedger) Seize(ctx context.Context, h catalog.Holder, id string, own bool, lease time.Duration) (w catalog.Write, err error) {
	err = l.call(func() error { w, err = l.Catalog.Seize(ctx, h, id, own, lease); return err })
	return w, err
}

func (l faultyLedger) ReadersBefore(ctx context.Context, h catalog.Holder, location string, tick int64) (n int, err error) {
	err = l.call(func() error { n, err = l.Catalog.ReadersBefore(ctx, h, location, tick); return err })
	return n, err
}

// A rig runs the commit protocol in this process, on the real store and a real catalog.
type rig struct {
	*testing.T
	catalog *catalog.Catalog
	table   *table.Table
}

func newRig(t *testing.T) *rig {
	path := filepath.Join(t.TempDir(), "catalog.db")
	require.NoError(t, catalog.Create(t.Context(), path))
	c, err := catalog.Open(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return &rig{T: t, catalog: c}
}

// anew starts a table with one partition column, at a place of its own.
func (r *rig) anew() {
	number := rows.Type{Kind: rows.Int, Bits: 32}
	r.table = &table.Table{Columns: []rows.Column{{Name: "n", Type: number}, {Name: "p", Type: number}}, Partitions: 1, Format: format.CSV(),
		Place: credentials.Place{Endpoint: stack.S3.URL, Path: fmt.Sprint(services.Bucket, "/faults/", serial.Add(1), "/")}}
}

func (r *rig) store(transport http.RoundTripper) *store.Store {
	return store.New(r.table.Place, "", &http.Client{Transport: transport}, func(context.Context) (credentials.Secret, error) {
		return credentials.OwnSecret(credentials.Keys{ID: services.RootKey.ID, Secret: services.RootKey.Secret}), nil
	})
}

// journal is that of a run of a gateway. A later run of the same gateway takes over from an earlier one.
func (r *rig) journal(ledger external.Ledger, gateway string) *external.Journal {
	return &external.Journal{Ledger: ledger, Holder: catalog.Holder{Gateway: gateway, Process: fmt.Sprintf("%09d", serial.Add(1))}, ReaderWait: patience, UploadDelay: patience, Log: slog.New(slog.DiscardHandler)}
}

// write puts the numbers into the partitions n % 2, or all into the one object that w names.
func (r *rig) write(j *external.Journal, s *store.Store, w external.Write, numbers ...int) error {
	w.Table, w.Store, w.Use.Credential, w.MaxPartitions = r.table, s, "lake", 2
	job := &external.Job{ID: fmt.Sprintf("job%09d", serial.Add(1))}
	_, err := j.Perform(r.Context(), job, &w, func(ctx context.Context, out *external.Output) error {
		return out.Export(ctx, func(add func(rows.Row) error) (err error) {
			for _, n := range numbers {
				err = errors.Join(err, add(rows.Row{[]byte(strconv.Itoa(n)), []byte(strconv.Itoa(n % 2))}[:len(out.Columns())]))
			}
			return err
		})
	})
	return err
}

func (r *rig) open() *external.Source {
	source, err := r.journal(r.catalog, fmt.Sprint("reader", serial.Add(1))).OpenTable(r.Context(), r.table, credentials.Use{}, r.store(plainClient.Transport))
	require.NoError(r, err)
	return source
}

func (r *rig) read(source *external.Source) (string, error) {
	defer source.Release()
	var numbers []string
	err := (&external.Scan{Sources: []external.Source{*source}, Pick: []int{0}}).Each(r.Context(), &external.Job{}, func(row rows.Row) error {
		numbers = append(numbers, string(row[0]))
		return nil
	})
	slices.Sort(numbers)
	return strings.Join(numbers, ""), err
}

func (r *rig) seen() string {
	numbers, err := r.read(r.open())
	assert.NoError(r, err)
	return numbers
}

// outside returns the numbers that a reader finds who knows of no journal, and anything else that is there.
func (r *rig) outside() string {
	names, err := stack.S3.List(strings.TrimPrefix(r.table.Place.Path, services.Bucket+"/"))
	require.NoError(r, err)
	var found []string
	for _, name := range names {
		if text, err := stack.S3.Get(name); err != nil || strings.Contains(name, "_sluice") {
			found = append(found, name)
		} else {
			found = append(found, strings.Fields(text)...)
		}
	}
	slices.Sort(found)
	return strings.Join(found, "")
}

var overwrites = map[string]external.Write{
	"partitions": {Overwrite: true},
	"one object": {Overwrite: true, Static: rows.Row{[]byte("0")}, FileName: "a.csv"},
}

func TestExternalOverwriteSurvivesAFaultAtEveryCall(t *testing.T) {
	const old, fresh = "123", "45678"
	for name, w := range overwrites {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			for _, kind := range []struct{ after, fatal bool }{{false, false}, {true, false}, {true, true}} {
				for at, reached := 1, true; reached; at++ {
					r.anew()
					direct := r.store(plainClient.Transport)
					require.NoError(t, r.write(r.journal(r.catalog, "writer"), direct, w, 1, 2, 3))
					where, committed := fmt.Sprintf("call %d, %+v", at, kind), false
					f := &fault{at: at, after: kind.after, fatal: kind.fatal, between: func() {
						seen := r.seen()
						assert.True(t, seen == fresh || seen == old && !committed, "%s: a reader saw %s", where, seen)
						committed = seen == fresh
					}}
					err := r.write(r.journal(faultyLedger{r.catalog, f}, "writer"), r.store(f), w, 4, 5, 6, 7, 8)
					want := r.seen()
					if reached = f.calls >= at; err == nil {
						require.Equal(t, fresh, want, where)
					} else if !strings.Contains(err.Error(), "all of the old data or all of the new") {
						require.Equal(t, old, want, "%s: %v", where, err)
					}

					restarted := r.journal(r.catalog, "writer")
					stop := r.recover(restarted, direct)
					eventually(t, where+": the store holds just the table", func() bool { return r.outside() == want })
					require.Equal(t, want, r.seen(), where)
					require.NoError(t, r.write(restarted, direct, w, 4, 5, 6, 7, 8), where)
					require.Equal(t, fresh, r.outside(), where)
					stop()
					r.forgetUndone()
				}
			}
		})
	}
}

// A cannedStore answers the calls of one method by itself.
type cannedStore struct {
	method string
	status int
	body   string
}

func (c cannedStore) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != c.method {
		return plainClient.Transport.RoundTrip(request)
	}
	return &http.Response{StatusCode: c.status, Body: io.NopCloser(strings.NewReader(c.body)), Header: http.Header{}, Request: request}, nil
}

func TestExternalOverwriteNeedsSessionKeysThatMayDelete(t *testing.T) {
	r := newRig(t)
	r.anew()
	j, direct := r.journal(r.catalog, "writer"), r.store(plainClient.Transport)
	require.NoError(t, r.write(j, direct, external.Write{}, 1, 2))
	own := external.Write{Overwrite: true, Use: credentials.Use{Form: credentials.OwnObjects}}
	require.ErrorContains(t, r.write(j, r.store(cannedStore{method: http.MethodDelete, status: http.StatusForbidden}), own, 3, 4), "keys that may delete")
	require.Equal(t, "12", r.seen())
	require.NoError(t, r.write(j, direct, own, 5, 6))
	require.Equal(t, "56", r.seen())
}

func TestExternalListingThatIsCutShortFails(t *testing.T) {
	r := newRig(t)
	r.anew()
	_, err := r.store(cannedStore{http.MethodGet, http.StatusOK, "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"}).List(t.Context(), r.table.Place.Path)
	require.ErrorContains(t, err, "cut the listing short")
}

// forgetUndone keeps the recoveries of later rounds from sweeping the places of earlier ones again.
func (r *rig) forgetUndone() {
	writes, err := r.catalog.Tidy(r.Context(), r.journal(nil, "writer").Holder)
	for _, w := range writes {
		err = errors.Join(err, r.catalog.ForgetWrite(r.Context(), w.ID))
	}
	require.NoError(r, err)
}

func TestExternalOverwriteWaitsForItsReaders(t *testing.T) {
	for name, w := range overwrites {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.anew()
			j, direct := r.journal(r.catalog, "writer"), r.store(plainClient.Transport)
			require.NoError(t, r.write(j, direct, w, 1, 2))
			early, done := r.open(), make(chan error)
			go func() { done <- r.write(j, direct, w, 3, 4) }()
			eventually(t, "new readers see the new rows", func() bool { return r.seen() == "34" })
			numbers, err := r.read(early)
			require.NoError(t, err)
			require.Equal(t, "12", numbers)
			require.NoError(t, <-done)

			late := r.open()
			j.ReaderWait = time.Millisecond
			require.NoError(t, r.write(j, direct, w, 5, 6))
			_, err = r.read(late)
			require.ErrorContains(t, err, "was replaced or deleted while it was being read")
		})
	}
}

func TestExternalUploadThatArrivesLateStaysUnseen(t *testing.T) {
	r := newRig(t)
	r.anew()
	j, direct := r.journal(r.catalog, "writer"), r.store(plainClient.Transport)
	j.UploadDelay = 3 * time.Second
	require.NoError(t, r.write(j, direct, external.Write{}, 2))
	first, err := stack.S3.List(strings.TrimPrefix(r.table.Place.Path, services.Bucket+"/"))
	require.NoError(t, err)
	require.NoError(t, r.write(j, direct, external.Write{Overwrite: true}, 4))
	require.NoError(t, stack.S3.Put(first[0], "2\n"))
	require.Equal(t, "4", r.seen())
	defer r.recover(r.journal(r.catalog, "writer"), direct)()
	eventually(t, "it is deleted again", func() bool { return r.outside() == "4" })
}

// recover runs recovery until stop.
func (r *rig) recover(j *external.Journal, s *store.Store) (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	var recovery sync.WaitGroup
	recovery.Go(func() {
		j.Recover(ctx, func(context.Context, string, external.Intent) (*store.Store, error) { return s, nil })
	})
	return func() {
		cancel()
		recovery.Wait()
	}
}

// cutting ends each download after a few bytes.
type cutting struct{}

func (cutting) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := plainClient.Transport.RoundTrip(request)
	if err == nil && request.Header.Get("Range") != "" {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(io.LimitReader(response.Body, 3), brokenReader{}), response.Body}
	}
	return response, err
}

type brokenReader struct{}

func (brokenReader) Read([]byte) (int, error) { return 0, io.ErrUnexpectedEOF }

func TestExternalDownloadsResume(t *testing.T) {
	r := newRig(t)
	r.anew()
	j := r.journal(r.catalog, "writer")
	require.NoError(t, r.write(j, r.store(plainClient.Transport), external.Write{}, 1, 3, 5, 7, 9))
	source, err := j.OpenTable(t.Context(), r.table, credentials.Use{}, r.store(cutting{}))
	require.NoError(t, err)
	numbers, err := r.read(source)
	require.NoError(t, err)
	require.Equal(t, "13579", numbers)
}

func TestExternalOverwriteSurvivesKills(t *testing.T) {
	shared := []string{"users:", "catalog: " + filepath.Join(t.TempDir(), "shared.db") + "\nusers:"}
	watcher, random := serve(t, shared...), rand.New(rand.NewPCG(3, 4))
	victim := serve(t, shared...)
	for _, route := range backends {
		t.Run(route.name, func(t *testing.T) {
			s := newScene(t, route, watcher)
			s.do("CREATE EXTERNAL TABLE $t_e (round int, n int) PARTITIONED BY (p int) LOCATION 's3://~/e/'")
			overwrite := func(round int64) string {
				return s.fill(fmt.Sprintf("INSERT OVERWRITE $t_e SELECT %d, n, n %% 3 FROM %s", round, s.numbers(300)))
			}
			s.do(overwrite(0))
			var sent, acknowledged atomic.Int64
			stop, read := make(chan struct{}), s.open(t, watcher, "loader", s.database)
			var reader sync.WaitGroup
			reader.Go(func() {
				for {
					least := acknowledged.Load()
					got, err := read(s.fill("SELECT count(*), count(DISTINCT round), max(round) FROM $t_e"))
					round, _ := strconv.ParseInt(strings.TrimSpace(strings.TrimPrefix(got, "300|1|")), 10, 64)
					assert.NoError(t, err)
					assert.True(t, strings.HasPrefix(got, "300|1|") && round >= least, "a reader saw %q after round %d", got, least)
					select {
					case <-stop:
						return
					case <-time.After(20 * time.Millisecond):
					}
				}
			})
			for range 5 {
				write, first := route.open(t, victim, "loader", s.database), make(chan time.Duration, 1)
				var writer sync.WaitGroup
				writer.Go(func() {
					defer close(first)
					for start := time.Now(); ; {
						round := sent.Add(1)
						if _, err := write(overwrite(round)); err != nil && !strings.Contains(err.Error(), "there is none named") {
							return
						} else if err == nil {
							acknowledged.Store(round)
							select {
							case first <- time.Since(start):
							default:
							}
						}
					}
				})
				took, ok := <-first
				require.True(t, ok, "no overwrite succeeds")
				time.Sleep(time.Duration(random.Float64() * float64(took)))
				victim.Stop()
				writer.Wait()
				require.NoError(t, victim.Start())
				eventually(t, "recovery leaves one object in each partition", func() bool { return s.objects("e/") == "p=0/*.csv\np=1/*.csv\np=2/*.csv\n" })
			}
			close(stop)
			reader.Wait()
			eventually(t, "no job is left running", func() bool { return !strings.Contains(s.do("SHOW JOBS"), "|running|") })
		})
	}
}
