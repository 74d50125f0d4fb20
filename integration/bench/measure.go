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

// inTurn takes a sample of each of so many ways in each round, so that all see the same drift. It returns their medians.
func inTurn(ways int, take func(way int) (sample, error)) ([]sample, error) {
	samples := make([][]sample, ways)
	for i := range *rounds * ways {
		s, err := take(i % ways)
		if err != nil {
			return nil, err
		}
		samples[i%ways] = append(samples[i%ways], s)
	}
	medians := make([]sample, ways)
	for i, of := range samples {
		medians[i] = medianSample(of)
	}
	return medians, nil
}

// timed takes a sample that has only the wall time.
func timed(work func() error) (sample, error) {
	start := time.Now()
	err := work()
	return sample{wall: time.Since(start)}, err
}

// medianSample has the median of each time, and the last peak.
func medianSample(samples []sample) sample {
	var wall, cpu, p99 []time.Duration
	for _, s := range samples {
		wall, cpu, p99 = append(wall, s.wall), append(cpu, s.cpu), append(p99, s.p99)
	}
	return sample{median(wall), median(cpu), median(p99), samples[len(samples)-1].peak}
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// short rounds to three digits.
func short(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}
