package main

import (
	"errors"
	"slices"
	"time"

	"sluice/integration/services"
)

// A path is one way to a backend's listener.
type path struct {
	address, user, password string
	// proxy is nil on the direct path.
	proxy process
}

type process interface {
	Usage() (cpu time.Duration, peak int, err error)
}

// A pid is a process that someone else has started.
type pid int

func (p pid) Usage() (time.Duration, int, error) { return services.UsageOf(int(p)) }

// A sample is one run. Its times are for each unit of work, and p99 is zero for a transfer.
type sample struct {
	wall, cpu, p99 time.Duration
	peak           int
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
	var units int
	start := time.Now()
	if w.load != nil {
		units, s.p99, err = w.load(p)
	} else {
		units, err = w.run(p)
	}
	if s.wall = time.Since(start); err != nil || units == 0 {
		return s, errors.Join(errors.New("the run failed"), err)
	}
	after, peak, err := usage()
	return sample{s.wall / time.Duration(units), (after - before) / time.Duration(units), s.p99, peak}, err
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
