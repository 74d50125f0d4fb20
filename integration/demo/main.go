// Command demo starts real services and Sluice on loopback, runs a short tour,
// and stays up until Ctrl-C.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"sluice/integration/services"
)

func main() {
	once := flag.Bool("once", false, "end after the tour")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*once); err != nil {
		log.Fatal(err)
	}
}

func run(once bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	stack, err := services.StartStack(func(step string) { fmt.Println(step + " ...") })
	if err != nil {
		return err
	}
	defer stack.Stop()
	if err := issue(stack, firstKey); err != nil {
		return err
	}
	gateway, err := stack.ConfigureSluice(filepath.Join(stack.Dir, "gateway"), stack.Config())
	if err == nil {
		err = gateway.Start()
	}
	if err != nil {
		return err
	}
	defer gateway.Drain()
	if err := (&tour{stack, gateway}).run(); err != nil {
		return err
	}

	fmt.Printf(`
== Try it
  clickhouse-client --host 127.0.0.1 --port %[1]s --user loader --password %[2]s
  curl -u loader:%[2]s http://%[3]s -d "SELECT * FROM s3('s3://test/in/orders.csv')"
  %[4]s -h 127.0.0.1 -P %[5]s -u ana -p%[2]s shop

The users loader, reader, ana and dbadmin share that password. Their grants are in
%[6]s, and the log is beside it.
`, services.Port(gateway.Addresses["native"]), services.Password, gateway.Addresses["http"], stack.Programs.MySQL,
		services.Port(gateway.Addresses["mysql"]), filepath.Join(gateway.Dir, "sluice.yaml"))
	if !once {
		fmt.Println("Ctrl-C stops everything and removes its data.")
		<-ctx.Done()
	}
	return nil
}
