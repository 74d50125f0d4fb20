// Package cli is the sluice command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/alecthomas/kong"

	"sluice/config"
	"sluice/proxy"
)

type commands struct {
	Serve   serveCommand   `cmd:"" help:"Run the gateway. SIGHUP reloads the file, and SIGTERM lets running statements finish."`
	Init    initCommand    `cmd:"" help:"Create what is missing: a starter configuration file, and the catalog."`
	Check   checkCommand   `cmd:"" help:"Validate the configuration, then try each account, secret and store."`
	Explain explainCommand `cmd:"" help:"Print what Sluice would do with a statement. It changes nothing."`
	Version versionCommand `cmd:"" help:"Print the version."`

	Completion completionCommand `cmd:"" help:"Print the script that lets a shell complete these commands."`
}

func newParser() *kong.Kong {
	return kong.Must(&commands{}, kong.Name("sluice"), kong.BindTo(context.Background(), (*context.Context)(nil)),
		kong.Description("A SQL gateway in front of MySQL and ClickHouse."))
}

// Run runs the command that the arguments name, and returns the exit code.
func Run(args []string) int {
	switch {
	case len(args) == 0:
		args = []string{"--help"}
	case args[0] == "help":
		args = append(args[1:], "--help")
	case args[0] == "--version":
		args = []string{"version"}
	}
	command, err := newParser().Parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "sluice: %v; see sluice --help\n", err)
		return 2
	}
	if err := command.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// configured is the flag that the commands share.
type configured struct {
	Config string `default:"sluice.yaml" placeholder:"FILE" help:"The configuration file (default sluice.yaml)."`
}

// open loads the file and runs use with a gateway that logs to logs.
func (f configured) open(ctx context.Context, logs slog.Handler, use func(*config.Config, *proxy.Gateway) error) error {
	c, err := config.Load(f.Config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	gateway, err := proxy.Open(ctx, c, slog.New(logs))
	if err != nil {
		return err
	}
	return errors.Join(use(c, gateway), gateway.Close())
}
