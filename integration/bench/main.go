// Command bench runs each workload directly, through HAProxy and through Sluice,
// in turn, and prints medians and ratios. It needs Linux, haproxy, sysbench and wrk.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"sluice/integration/services"
	"sluice/sqltext"
)

var (
	rounds    = flag.Int("rounds", 3, "runs of each workload on each path")
	seconds   = flag.Int("seconds", 5, "length of each run of small statements")
	megabytes = flag.Int("megabytes", 1024, "size of each large result and INSERT")
	only      = flag.String("only", "", "run the workloads whose names match this pattern")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

// A path is one way to a backend's listener.
type path struct {
	address, user, password string
	// proxy is nil on the direct path.
	proxy *services.Process
}

// A sample is one run. Its times are for each unit of work.
type sample struct {
	wall, cpu time.Duration
	peak      int
}

type bench struct {
	*services.Stack
	sluice  *services.Sluice
	haproxy *services.Process
	// backends and relays hold the addresses of the servers and of HAProxy, by listener.
	backends, relays map[string]string
}

func run() error {
	pattern, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	for _, program := range []string{"haproxy", "sysbench", "wrk", "curl"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("install %s first", program)
		}
	}
	stack, err := services.StartStack(func(step string) { log.Print(step) })
	if err != nil {
		return err
	}
	defer stack.Stop()
	b := &bench{Stack: stack, backends: map[string]string{"mysql": stack.MySQL.Address, "native": stack.ClickHouse[0].Native, "http": stack.ClickHouse[0].HTTP}}
	if err := b.startHAProxy(); err != nil {
		return err
	}
	defer b.haproxy.Stop()
	if b.sluice, err = stack.ConfigureSluice(filepath.Join(stack.Dir, "sluice-config"), stack.Config()); err != nil {
		return err
	}
	if err := b.prepare(); err != nil {
		return err
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "workload\ttime: direct\tHAProxy\tSluice\t× HAProxy\tproxy CPU: HAProxy\tSluice\t× HAProxy\tSluice's peak")
	for _, w := range b.workloads() {
		if !pattern.MatchString(w.name) {
			continue
		}
		log.Print(w.name)
		m, err := b.compare(w)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		direct, relay, sluice := m[0], m[1], m[2]
		fmt.Fprintf(table, "%s\t%v\t%v\t%v\t%.2f\t%v\t%v\t%.2f\t%d MB\n", w.name, short(direct.wall), short(relay.wall), short(sluice.wall),
			float64(sluice.wall)/float64(relay.wall), short(relay.cpu), short(sluice.cpu), float64(sluice.cpu)/float64(relay.cpu), sluice.peak>>20)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(studies)) {
		if !pattern.MatchString(name) {
			continue
		}
		log.Print(name)
		if err := studies[name](b); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// studies are the comparisons that are not with HAProxy, by name. Each file adds its own, which prints its own lines.
var studies = map[string]func(*bench) error{"injection": func(b *bench) error { return b.withSluice(b.injection) }}

func (b *bench) startHAProxy() (err error) {
	config := "global\n maxconn 1000\ndefaults\n mode tcp\n timeout connect 5s\n timeout client 10m\n timeout server 10m\n"
	b.relays = map[string]string{}
	for name, address := range b.backends {
		b.relays[name] = services.FreeAddress()
		config += fmt.Sprintf("listen %s\n bind %s\n server only %s\n", name, b.relays[name], address)
	}
	if err := services.WriteFiles(b.Dir, map[string]string{"haproxy.cfg": config}); err != nil {
		return err
	}
	b.haproxy, err = services.Start(exec.Command("haproxy", "-f", "haproxy.cfg"), b.Dir, services.Accepts(b.relays["http"]))
	return err
}

// withSluice gives do a gateway of its own, so that the peak of memory is that of do's work.
func (b *bench) withSluice(do func() error) error {
	if err := b.sluice.Start(); err != nil {
		return err
	}
	defer b.sluice.Drain()
	return do()
}

// compare returns the medians of the direct path, HAProxy and Sluice.
func (b *bench) compare(w workload) (medians [3]sample, err error) {
	var samples [3][]sample
	err = b.withSluice(func() error {
		for range *rounds {
			for i, p := range []path{
				{b.backends[w.listener], "etl", services.ETLPassword, nil},
				{b.relays[w.listener], "etl", services.ETLPassword, b.haproxy},
				{b.sluice.Addresses[w.listener], "loader", services.Password, b.sluice.Process},
			} {
				s, err := measure(w, p)
				if err != nil {
					return err
				}
				samples[i] = append(samples[i], s)
			}
		}
		return nil
	})
	for i := 0; i < len(samples) && err == nil; i++ {
		medians[i] = sample{median(samples[i], func(s sample) time.Duration { return s.wall }),
			median(samples[i], func(s sample) time.Duration { return s.cpu }), samples[i][*rounds-1].peak}
	}
	return medians, err
}

func measure(w workload, p path) (s sample, err error) {
	usage := func() (time.Duration, int, error) { return 0, 0, nil }
	if p.proxy != nil {
		usage = p.proxy.Usage
	}
	before, _, err := usage()
	if err != nil {
		return s, err
	}
	start := time.Now()
	units, err := w.run(p)
	if s.wall = time.Since(start); err != nil || units == 0 {
		return s, errors.Join(errors.New("the run failed"), err)
	}
	after, peak, err := usage()
	return sample{s.wall / time.Duration(units), (after - before) / time.Duration(units), peak}, err
}

func median[T any](items []T, value func(T) time.Duration) time.Duration {
	values := make([]time.Duration, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// short rounds to three digits.
func short(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}

// injection compares a small s3() query that gets its keys from Sluice with the
// same query that has them written out. They take turns, so both see the same machine.
func (b *bench) injection() error {
	const queries = 500
	key, quote := services.LakeKey, sqltext.ClickHouse.Quote
	url := fmt.Sprintf("http://%s/?user=loader&password=%s", b.sluice.Addresses["http"], services.Password)
	for _, c := range []struct {
		name    string
		objects int
	}{{"one location again and again", 1}, {"a new location each time", queries}} {
		var times [2][]time.Duration
		for i := range queries {
			name := fmt.Sprintf("in/%d-%d.csv", c.objects, i%c.objects)
			if i < c.objects {
				if err := b.S3.Put(name, "1\n"); err != nil {
					return err
				}
			}
			for turn := range 2 {
				way := (i + turn) % 2
				sql := fmt.Sprintf("SELECT * FROM s3('%s/%s/%s', %s'CSV', 'n Int8')", b.S3.URL, services.Bucket, name, []string{quote(key.ID) + ", " + quote(key.Secret) + ", ", ""}[way])
				start := time.Now()
				if _, err := services.Fetch("POST", url, strings.NewReader(sql), nil); err != nil {
					return err
				}
				times[way] = append(times[way], time.Since(start))
			}
		}
		same := func(d time.Duration) time.Duration { return d }
		written, supplied := median(times[0], same), median(times[1], same)
		fmt.Printf("injection, %s: keys written %v, keys supplied %v, × %.3f\n", c.name, short(written), short(supplied), float64(supplied)/float64(written))
	}
	return nil
}
