package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

func init() {
	laterParts = append(laterParts, func(t *tour) part {
		const read = "SELECT count() FROM s3('s3://test/in/orders.csv') WHERE c3 > 50"
		return part{"A reload gives ana a grant and takes it back; the audit log and the metrics tell of it", []func() error{
			t.reload("users:", "audit: audit.jsonl\nusers:", "[loaders], read: [test/in/]", "[loaders, ana], read: [test/in/]"),
			func() error { return t.send("ana", read) },
			t.reload("[loaders, ana]", "[loaders]"),
			t.refused("ana", read),
			t.showRecords,
			func() error { return t.send("dbadmin", "SHOW SESSIONS FORMAT TSVWithNames") },
		}}
	})
}

func (t *tour) reload(replacements ...string) func() error {
	return func() error {
		line, err := t.gateway.Reload(replacements...)
		fmt.Println()
		show("SIGHUP:", line)
		return err
	}
}

func (t *tour) showRecords() error {
	var log []byte
	unwritten := await(func() bool {
		log, _ = os.ReadFile(filepath.Join(t.gateway.Dir, "audit.jsonl"))
		return strings.Contains(string(log), `"refusal"`)
	})
	metrics, err := t.gateway.Admin("/metrics")
	lines := func(pattern, text string) string {
		return strings.Join(regexp.MustCompile(`(?m)^.*(`+pattern+`).*`).FindAllString(text, -1), "\n")
	}
	fmt.Println()
	show("audit:", lines(`"event":"(credential|refusal)"`, string(log)))
	show("metrics:", lines(`sluice_(reloads_total|backend_up)\{`, metrics))
	return errors.Join(unwritten, err)
}
