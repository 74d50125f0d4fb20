// Command bench runs each workload directly, through HAProxy and through Sluice,
// in turn, and prints medians and ratios. It needs Linux, haproxy, sysbench, wrk, curl, rclone and openssl.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"sluice/integration/services"
)

var (
	rounds    = flag.Int("rounds", 3, "runs of each workload on each path")
	seconds   = flag.Int("seconds", 5, "length of each run of small statements")
	megabytes = flag.Int("megabytes", 1024, "size of each large result and INSERT")
	only      = flag.String("only", "", "run the workloads and studies whose names match this pattern")
	peers     = map[string]path{} // by listener
)

func main() {
	flag.Func("peer", "another proxy to compare, as `LISTENER,ADDRESS,PID`; one each for mysql, native and http", addPeer)
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

// studies are the comparisons that are not with HAProxy, by name. Each file adds its own, which prints its own lines.
var studies = map[string]func(*bench) error{}

func run() error {
	pattern, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	for _, program := range []string{"haproxy", "sysbench", "wrk", "curl", "rclone", "openssl"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("install %s first", program)
		}
	}
	stack, err := services.StartStack(func(step string) { log.Print(step) })
	if err != nil {
		return err
	}
	defer stack.Stop()
	b := &bench{Stack: stack}
	if err := b.startHAProxy(); err != nil {
		return err
	}
	defer b.haproxy.Stop()
	if err := b.setUp(); err != nil {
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
	return b.table(slices.DeleteFunc(b.workloads(), func(w workload) bool { return !pattern.MatchString(w.name) }))
}

func (b *bench) table(workloads []workload) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for i, w := range workloads {
		if log.Print(w.name); i == 0 {
			fmt.Fprintln(table, "workload\tpath\ttime\t× HAProxy\tp99\tproxy CPU\t× HAProxy\tpeak")
		}
		medians, err := b.compare(w)
		if err != nil {
			return errors.Join(fmt.Errorf("%s: %w", w.name, err), table.Flush())
		}
		for i, m := range medians {
			relay := medians[1]
			line := fmt.Sprintf("%s\t%s\t%v\t%.2f\t%v\t%v\t%.2f\t%d MB", w.name, []string{"direct", "HAProxy", "Sluice", "peer"}[i],
				short(m.wall), float64(m.wall)/float64(relay.wall), short(m.p99), short(m.cpu), float64(m.cpu)/float64(relay.cpu), m.peak>>20)
			fmt.Fprintln(table, strings.NewReplacer("\t0s\t0.00\t0 MB", "\t\t\t", "\t0s", "\t").Replace(line))
		}
	}
	return table.Flush()
}

// compare returns the medians of the direct path, HAProxy, Sluice and the peer if there is one.
func (b *bench) compare(w workload) (medians []sample, err error) {
	err = b.withSluice(func() error {
		if w.before != nil {
			if err := w.before(); err != nil {
				return err
			}
		}
		paths := b.paths(w.listener)
		if medians, err = inTurn(len(paths), func(i int) (sample, error) { return measure(w, paths[i]) }); err != nil {
			return err
		}
		if w.after != nil {
			return w.after()
		}
		return nil
	})
	return medians, err
}
