package main

import (
	"fmt"
	"strings"
	"time"

	"sluice/integration/services"
	"sluice/sqltext"
)

func init() { studies["injection"] = func(b *bench) error { return b.withSluice(b.injection) } }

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
		written, supplied := median(times[0]), median(times[1])
		fmt.Printf("injection, %s: keys written %v, keys supplied %v, × %.3f\n", c.name, short(written), short(supplied), float64(supplied)/float64(written))
	}
	return nil
}
