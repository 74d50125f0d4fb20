package backend

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"sluice/credentials"
	"sluice/protocol/mysql"
)

// checkInterval is the pause between two checks of an address.
const checkInterval = 2 * time.Second

// A health is what the last attempt to connect to an address found.
type health struct {
	// failure is nil if it answered.
	failure atomic.Pointer[string]
	// known is closed after the first attempt.
	known chan struct{}
	once  sync.Once
	// greeting is the last that a MySQL server sent.
	greeting atomic.Pointer[mysql.Greeting]
}

func (h *health) isDown() bool { return h != nil && h.failure.Load() != nil }

// note records an attempt, unless it was given up.
func (b *Backend) note(ctx context.Context, address string, failure error) {
	h := b.health[address]
	if h == nil || failure != nil && ctx.Err() != nil {
		return
	}
	if failure == nil && h.failure.Swap(nil) != nil {
		b.log.Info("backend address is up again", "backend", b.Name, "address", address)
	} else if failure != nil && h.failure.Swap(new(failure.Error())) == nil {
		b.log.Warn("backend address is down", "backend", b.Name, "address", address, "error", failure)
	}
	h.once.Do(func() { close(h.known) })
}

// noteAnswer records a connection. To HTTP that says nothing: the kernel accepts them for a server that has hung.
func (b *Backend) noteAnswer(ctx context.Context, address string) {
	if slices.Contains(b.Addresses, address) {
		b.note(ctx, address, nil)
	}
}

// upFirst keeps the order of addresses, but leaves those that are down as a last resort.
func (b *Backend) upFirst(addresses []string) []string {
	var up, down []string
	for _, address := range addresses {
		if b.health[address].isDown() {
			down = append(down, address)
		} else {
			up = append(up, address)
		}
	}
	return append(up, down...)
}

// WatchHealth connects to each address, again and again until ctx ends.
func (b *Backend) WatchHealth(ctx context.Context) {
	var checks sync.WaitGroup
	for address := range b.health {
		checks.Go(func() {
			for ctx.Err() == nil {
				b.check(ctx, address)
				select {
				case <-ctx.Done():
				case <-time.After(checkInterval):
				}
			}
		})
	}
	checks.Wait()
}

// check goes as far as a new session would. A server that refuses Sluice's own account is up all the same.
func (b *Backend) check(ctx context.Context, address string) {
	if !slices.Contains(b.Addresses, address) {
		b.note(ctx, address, b.ping(ctx, address))
		return
	}
	_ = b.TryLogin(ctx, address, b.accountOrNone(ctx)) // dial notes what it finds
}

func (b *Backend) ping(ctx context.Context, address string) error {
	limited, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(limited, http.MethodGet, b.urlOf(address, "/ping", nil), nil)
	if err != nil {
		return err
	}
	response, err := b.roundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err = io.Copy(io.Discard, io.LimitReader(response.Body, 1<<10)); response.StatusCode >= http.StatusInternalServerError {
		return errors.New("/ping answered " + response.Status)
	}
	return err
}

// accountOrNone returns Sluice's own account, or while that cannot be had one that will be refused.
func (b *Backend) accountOrNone(ctx context.Context) credentials.Account {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	account, err := b.store.Account(ctx, b.Account)
	if err != nil {
		return credentials.Account{Username: "sluice-without-its-account"}
	}
	return account
}

// Health tells of each address whether it is up.
func (b *Backend) Health() map[string]bool {
	up := map[string]bool{}
	for address, h := range b.health {
		up[address] = !h.isDown()
	}
	return up
}

// Ready fails if all the addresses, or all the HTTP addresses, are down. It waits for their first check.
func (b *Backend) Ready(ctx context.Context, overHTTP bool) error {
	addresses := b.Addresses
	if overHTTP {
		addresses = b.HTTPAddresses
	}
	var failures []string
	for _, address := range addresses {
		h := b.health[address]
		select {
		case <-h.known:
		case <-ctx.Done():
			return ctx.Err()
		}
		failure := h.failure.Load()
		if failure == nil {
			return nil
		}
		failures = append(failures, *failure)
	}
	return b.unreachable(strings.Join(failures, "; "))
}

// LastGreeting returns the one that a MySQL server that is up sent last, or nil.
func (b *Backend) LastGreeting() *mysql.Greeting {
	if h := b.health[b.upFirst(b.Addresses)[0]]; !h.isDown() {
		return h.greeting.Load()
	}
	return nil
}
