package main

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"golang.org/x/sync/errgroup"

	"sluice/integration/services"
)

func init() { studies["audit and metrics"] = (*bench).auditCost }

// auditCost compares a gateway that has an audit log and metrics with one that has neither, on a
// protected table. The difference is smaller than the drift between runs, so both run at once.
func (b *bench) auditCost() error {
	var paths []path
	for _, observed := range []bool{false, true} {
		g, err := b.startProtecting(observed)
		if err != nil {
			return err
		}
		defer g.Drain()
		paths = append(paths, path{g.Addresses["mysql"], "loader", services.Password, g.Process})
	}
	for _, w := range pointSelectWorkloads() {
		var without, with []sample
		var ratios []float64
		for range 3 * *rounds {
			var pair [2]sample
			var both errgroup.Group
			for i, p := range paths {
				both.Go(func() (err error) {
					pair[i], err = measure(w, p)
					return err
				})
			}
			if err := both.Wait(); err != nil {
				return err
			}
			without, with, ratios = append(without, pair[0]), append(with, pair[1]), append(ratios, float64(pair[1].cpu)/float64(pair[0].cpu))
		}
		slices.Sort(ratios)
		fmt.Printf("audit and metrics, %s, on a protected table: proxy CPU without %v, with %v, × %.3f (from %.3f to %.3f)\n",
			w.name, short(medianSample(without).cpu), short(medianSample(with).cpu), ratios[len(ratios)/2], ratios[0], ratios[len(ratios)-1])
	}
	if log, err := os.ReadFile(filepath.Join(b.Dir, "observed-true", "audit.jsonl")); !bytes.Contains(log, []byte(`"event":"read"`)) {
		return errors.Join(errors.New("the reads were not audited"), err)
	}
	return nil
}

// startProtecting starts a gateway with a row policy on sysbench's table.
func (b *bench) startProtecting(observed bool) (*services.Sluice, error) {
	g, err := b.ConfigureSluice(filepath.Join(b.Dir, fmt.Sprint("observed-", observed)), "audit: audit.jsonl\n"+b.Config())
	if err != nil {
		return nil, err
	}
	if file := filepath.Join(g.Dir, "sluice.yaml"); !observed {
		text, err := os.ReadFile(file)
		if err == nil {
			err = os.WriteFile(file, regexp.MustCompile(`(?m)^(admin|audit):.*`).ReplaceAll(text, nil), 0o600)
		}
		if err != nil {
			return nil, err
		}
	}
	if g.Process, err = services.Start(g.Command("serve"), g.Dir, services.Accepts(g.Addresses["http"])); err != nil {
		return nil, err
	}
	db, err := sql.Open("mysql", path{address: g.Addresses["mysql"], user: "dbadmin", password: services.Password}.source())
	if err == nil {
		defer db.Close()
		_, err = db.Exec("CREATE ACCESS POLICY ON sbtest1 FOR ROWS WHERE k >= 0 ENABLE")
	}
	if err != nil {
		g.Stop()
		return nil, err
	}
	return g, nil
}
