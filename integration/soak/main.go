// Command soak runs mixed traffic on every route through two gateways on one
// catalog, while it kills and restarts the backends, Vault, the store and the
// gateways. It fails on a wrong row, a lost write, or a gateway that has grown.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"sluice/integration/services"
)

var (
	duration = flag.Duration("duration", 10*time.Minute, "how long to cause faults for. Each is caused at least once")
	seed     = flag.Uint64("seed", 1, "decides the order of the faults")
)

func main() {
	flag.Parse()
	log.SetFlags(log.Ltime)
	_ = mysql.SetLogger(&mysql.NopLogger{}) // lost connections are the point
	if err := run(); err != nil {
		log.Fatal(err)
	}
	log.Print("no wrong row, no lost write, no growth")
}

type soak struct {
	*services.Stack
	gateways []*services.Sluice
	routes   []*route
	books    map[string]*books
	random   *rand.Rand
}

func run() error {
	stack, err := services.StartStack(func(step string) { log.Print(step) })
	if err != nil {
		return err
	}
	defer stack.Stop()
	s := &soak{Stack: stack, random: rand.New(rand.NewPCG(*seed, 0)), books: map[string]*books{"shop": newBooks(), "events": newBooks()}}
	if err := s.createTables(); err != nil {
		return err
	}
	for i := range 2 {
		g, err := stack.ConfigureSluice(filepath.Join(stack.Dir, fmt.Sprint("gateway", i)), s.config())
		if err == nil {
			err = g.Start()
		}
		if err != nil {
			return err
		}
		defer g.Drain()
		s.gateways, s.routes = append(s.gateways, g), append(s.routes, s.routesOf(i, g)...)
	}
	err = s.defineTables()
	if err == nil {
		err = s.disturb()
	}
	for i, g := range s.gateways {
		text := g.Log()
		if trouble := regexp.MustCompile(`(?s)(msg=panic|DATA RACE|\npanic:|fatal error:).{0,1000}`).FindString(text); trouble != "" {
			err = errors.Join(err, errors.New(trouble))
		}
		if err != nil {
			log.Printf("the log of gateway %d ends:\n%s", i, text[max(0, len(text)-3000):])
		}
	}
	return err
}

func (s *soak) config() string {
	return fmt.Sprintf("catalog: mysql://etl:%s@%s/catalog\naudit: audit.jsonl\n", services.ETLPassword, s.MySQL.Address) +
		strings.Replace(s.Config(), "to: [loaders]", "to: [loaders, admin]", 1)
}

// disturb spares the gateways in its second half, so that they have time to show a leak.
func (s *soak) disturb() error {
	log.Print("every kind of statement must work before the faults")
	if err := s.tryEverything(0); err != nil {
		return err
	}
	var sizes [2][]size
	for half, faults := range [][]fault{append(s.serviceFaults(), s.gatewayFaults()...), s.serviceFaults()} {
		if err := s.underTraffic(func() error { return s.cause(faults, *duration/2) }); err != nil {
			return err
		}
		log.Print("and again after them")
		if err := s.tryEverything(2 * time.Minute); err != nil {
			return err
		}
		if err := s.audit(); err != nil {
			return err
		}
		for _, g := range s.gateways {
			size, err := sizeAtRest(g)
			if err != nil {
				return err
			}
			sizes[half] = append(sizes[half], size)
		}
	}
	var grown error
	for i, before := range sizes[0] {
		log.Printf("gateway %d: %v, then %v", i, before, sizes[1][i])
		if sizes[1][i].exceeds(before) {
			grown = fmt.Errorf("gateway %d has grown", i)
		}
	}
	return grown
}
