package main

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A tally counts the outcomes of tasks, so that a reader can tell whether the faults explain the failures.
type tally struct {
	mu                         sync.Mutex
	succeeded, failed, reasons map[string]int
}

// particular matches what differs between two failures of one kind.
var particular = regexp.MustCompile(`https?://\S+|\w*\d[\w.:]*|\s+`)

func (t *tally) add(task task, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		t.succeeded[task.name]++
		return
	}
	t.failed[task.name]++
	reason := err.Error()
	if _, own, found := strings.Cut(reason, "Sluice: "); found {
		reason = own
	}
	t.reasons[fmt.Sprintf("%.130s", strings.Join(strings.Fields(particular.ReplaceAllString(reason, " ")), " "))]++
}

func (t *tally) String() string {
	var report strings.Builder
	report.WriteString("statements:")
	for _, task := range tasks {
		fmt.Fprintf(&report, "\n  %-30s %6d succeeded, %5d failed", task.name, t.succeeded[task.name], t.failed[task.name])
	}
	for _, reason := range slices.SortedFunc(maps.Keys(t.reasons), func(a, b string) int { return cmp.Compare(t.reasons[b], t.reasons[a]) }) {
		fmt.Fprintf(&report, "\n  %6d × %s", t.reasons[reason], reason)
	}
	return report.String()
}
