package main

import (
	"errors"
	"fmt"
	"log"
	"regexp"
	"strings"
	"syscall"
	"time"

	"sluice/integration/services"
)

// outage is how long a service stays away, and calm how long the traffic runs between faults.
const outage, calm = 1500 * time.Millisecond, 3 * time.Second

// A fault returns once what it broke is running again.
type fault struct {
	name  string
	cause func() error
}

// restart returns the fault of stopping something, and after a while taking the steps that start it.
func restart(name string, stop func(), steps ...func() error) fault {
	return fault{name, func() error {
		stop()
		time.Sleep(outage)
		for _, step := range steps {
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	}}
}

func (s *soak) serviceFaults() []fault {
	faults := []fault{
		restart("kill MySQL, and with it the catalog", s.MySQL.Stop, func() error { return s.MySQL.StartAgain(s.MySQL.Root.Ping, "--innodb-flush-log-at-trx-commit=1") }),
		restart("kill the store", s.S3.Stop, func() error { return s.S3.StartAgain(func() error { return s.S3.Put("ready", "again") }) }),
		restart("kill Vault", s.Vault.Stop, func() error { // a development server forgets its secrets
			return s.Vault.StartAgain(func() error { return s.Vault.Put("lake", services.LakeKey.Fields()) })
		}),
		{"reload both gateways", func() error {
			for _, g := range s.gateways {
				if line, err := g.Reload(); err != nil || !strings.Contains(line, "configuration reloaded") {
					return errors.Join(err, errors.New(line))
				}
			}
			return nil
		}},
	}
	for i, node := range s.ClickHouse {
		faults = append(faults, restart(fmt.Sprint("kill ClickHouse node ", i), node.Stop, node.Start))
	}
	return faults
}

func (s *soak) gatewayFaults() (faults []fault) {
	for i, g := range s.gateways {
		var code int
		faults = append(faults,
			restart(fmt.Sprint("kill gateway ", i), func() { g.Stop() }, g.Start),
			restart(fmt.Sprint("drain gateway ", i), func() { code = g.Drain() }, g.Start, func() error {
				if code != 0 {
					return fmt.Errorf("it ended with %d", code)
				}
				return nil
			}))
	}
	first, second := s.gateways[0], s.gateways[1]
	return append(faults,
		restart("freeze gateway 0", func() { first.Signal(syscall.SIGSTOP) }, func() error { first.Signal(syscall.SIGCONT); return nil }),
		// The other must finish or undo what it left, and then get its own turn.
		restart("kill gateway 1, until the other has overwritten each table", func() { second.Stop() }, func() error {
			return errors.Join(s.routes[0].insist(overwrite, 2*time.Minute), s.routes[1].insist(overwrite, 2*time.Minute))
		}, second.Start))
}

// cause goes through the faults in random order, again and again until the time is up.
func (s *soak) cause(faults []fault, limit time.Duration) error {
	for end, first := time.Now().Add(limit), true; first || time.Now().Before(end); first = false {
		for _, i := range s.random.Perm(len(faults)) {
			if !first && time.Now().After(end) {
				break
			}
			time.Sleep(calm)
			log.Print(faults[i].name)
			if err := faults[i].cause(); err != nil {
				return fmt.Errorf("%s: %w", faults[i].name, err)
			}
		}
	}
	return nil
}

// A size is what a gateway holds while it has no client.
type size struct{ goroutines, descriptors, heap float64 }

func (s size) String() string {
	return fmt.Sprintf("%.0f goroutines, %.0f descriptors, %.1f MB live", s.goroutines, s.descriptors, s.heap/(1<<20))
}

// exceeds leaves room for pools of idle connections, and for caches that are still filling.
func (s size) exceeds(before size) bool {
	return s.goroutines > before.goroutines+20 || s.descriptors > before.descriptors+10 || s.heap > 1.25*before.heap+4<<20
}

var openSessions = regexp.MustCompile(`\nsluice_sessions\{.*\} [1-9]\d*`)

func sizeAtRest(g *services.Sluice) (s size, err error) {
	// The HTTP driver leaves its connections open, until the backend's keep-alive time is up.
	for end := time.Now().Add(2 * time.Minute); ; time.Sleep(500 * time.Millisecond) {
		page, err := g.Admin("/metrics")
		if left := openSessions.FindString(page); err != nil || left == "" {
			break
		} else if time.Now().After(end) {
			return s, errors.New("sessions outlive their clients:" + left)
		}
	}
	metric := func(name string) (value float64) {
		if err == nil {
			value, err = g.Metric("sluice_" + name)
		}
		return value
	}
	// Answering makes garbage, and three collections empty the pools of buffers.
	const collections = "go_gc_duration_seconds_count"
	for enough := metric(collections) + 3; err == nil && metric(collections) < enough; {
		time.Sleep(time.Millisecond)
	}
	s = size{metric("go_goroutines"), metric("process_open_fds"), metric("go_memstats_next_gc_bytes") / 2}
	return s, err
}
