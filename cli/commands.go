package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"sluice/catalog"
	"sluice/config"
	"sluice/proxy"
)

type serveCommand struct{ configured }

func (s serveCommand) Run(ctx context.Context) error {
	stopping, restore := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(stopping, restore) // a second signal ends the process at once
	defer restore()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	return s.open(ctx, os.Stderr, func(_ *config.Config, gateway *proxy.Gateway, log *slog.Logger) error {
		go func() {
			for range hangups {
				log.Warn("SIGHUP has no effect in this version: restart Sluice to apply a changed file")
			}
		}()
		return gateway.Serve(ctx, stopping.Done())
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
	return announce(c.Catalog, catalog.Create(ctx, c.Catalog))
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
	return k.open(ctx, io.Discard, func(c *config.Config, gateway *proxy.Gateway, _ *slog.Logger) error {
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
	Backend string `required:"" placeholder:"NAME" help:"The backend that the statement is for."`
	User    string `required:"" placeholder:"NAME" help:"The user who runs it."`
	SQL     string `arg:"" help:"The statement."`
}

func (e explainCommand) Run(ctx context.Context) error {
	return e.open(ctx, io.Discard, func(_ *config.Config, gateway *proxy.Gateway, _ *slog.Logger) error {
		plan, err := gateway.Explain(ctx, e.Backend, e.User, e.SQL)
		if err == nil {
			fmt.Println(plan)
		}
		return err
	})
}

type versionCommand struct{}

func (versionCommand) Run() error {
	version := "(devel)"
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		version = build.Main.Version
	}
	fmt.Println("sluice", version, runtime.Version(), runtime.GOOS+"/"+runtime.GOARCH)
	return nil
}
