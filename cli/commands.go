package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"sluice/config"
	"sluice/proxy"
)

type serveCommand struct {
	configured
	LogFormat string     `default:"text" enum:"text,json" help:"How to log to standard error: text or json."`
	LogLevel  slog.Level `default:"info" placeholder:"LEVEL" help:"The least that is logged: info (the default), warn or error."`
}

func (s serveCommand) Run(ctx context.Context) error {
	stopping, restore := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(stopping, restore) // a second signal ends the process at once
	defer restore()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	options := &slog.HandlerOptions{Level: s.LogLevel}
	var logs slog.Handler = slog.NewTextHandler(os.Stderr, options)
	if s.LogFormat == "json" {
		logs = slog.NewJSONHandler(os.Stderr, options)
	}
	return s.open(ctx, logs, func(_ *config.Config, gateway *proxy.Gateway) error {
		return gateway.Serve(ctx, stopping.Done(), hangups, func() (*config.Config, error) { return config.Load(s.Config) })
	})
}

type initCommand struct{ configured }

func (i initCommand) Run(ctx context.Context) error {
	file, err := os.OpenFile(i.Config, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		_, err = file.Write(config.Starter)
		err = errors.Join(err, file.Close())
	}
	if err := announce(i.Config, err); err != nil {
		return err
	}
	c, err := config.Load(i.Config)
	if err != nil {
		return err
	}
	return announce(c.Catalog, proxy.CreateCatalog(ctx, c))
}

func announce(path string, err error) error {
	switch {
	case err == nil:
		fmt.Println("created", path)
	case errors.Is(err, os.ErrExist):
		fmt.Println("kept", path)
	default:
		return err
	}
	return nil
}

type checkCommand struct{ configured }

func (k checkCommand) Run(ctx context.Context) error {
	return k.open(ctx, slog.DiscardHandler, func(c *config.Config, gateway *proxy.Gateway) error {
		fmt.Printf("ok    %s: valid\nok    catalog %s: opens\n", k.Config, c.Catalog)
		faults := 0
		gateway.Check(ctx, func(subject, result string, err error) {
			if err != nil {
				faults++
				fmt.Printf("FAIL  %s: %s\n", subject, strings.Join(strings.Fields(err.Error()), " "))
			} else {
				fmt.Printf("ok    %s: %s\n", subject, result)
			}
		})
		if faults > 0 {
			return fmt.Errorf("%d of the checks failed", faults)
		}
		return nil
	})
}

type explainCommand struct {
	configured
	Backend  string `required:"" placeholder:"NAME" help:"The backend that the statement is for."`
	User     string `required:"" placeholder:"NAME" help:"The user who runs it."`
	Database string `placeholder:"NAME" help:"The session's current database."`
	SQL      string `arg:"" help:"The statement."`
}

func (e explainCommand) Run(ctx context.Context) error {
	return e.open(ctx, slog.DiscardHandler, func(_ *config.Config, gateway *proxy.Gateway) error {
		plan, err := gateway.Explain(ctx, e.Backend, e.User, e.Database, e.SQL)
		if err == nil {
			fmt.Println(plan)
		}
		return err
	})
}

// version is set by the linker, in a release.
var version string

type versionCommand struct{}

func (versionCommand) Run() error {
	built := ""
	if build, ok := debug.ReadBuildInfo(); ok {
		built = build.Main.Version
	}
	fmt.Println("sluice", cmp.Or(version, built, "(devel)"), runtime.Version(), runtime.GOOS+"/"+runtime.GOARCH)
	return nil
}
