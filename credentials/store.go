package credentials

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"sluice/config"
)

// A Store resolves references to secrets. Each file or Vault path is fetched
// once for all who ask, and from then on kept fresh in the background, so that
// a caller waits only when there is no valid secret to be had.
type Store struct {
	// ctx ends the background work.
	ctx    context.Context
	config atomic.Pointer[config.Config]
	log    *slog.Logger
	vault  func() (*vault, error)

	mu      sync.RWMutex
	entries map[config.Secret]*entry
}

// NewStore returns a Store that works until ctx ends. It contacts nothing before it is asked to.
func NewStore(ctx context.Context, c *config.Config, log *slog.Logger) *Store {
	s := &Store{ctx: ctx, log: log, entries: map[config.Secret]*entry{}}
	s.config.Store(c)
	s.vault = sync.OnceValues(func() (*vault, error) { return newVault(ctx, c.Vault, log, s.refetchLeased) })
	return s
}

// Text returns the value of one secret.
func (s *Store) Text(ctx context.Context, ref config.Secret) (string, error) {
	if ref.Source == config.Literal || ref.Source == config.Env {
		return readLocal(ref)
	}
	secret, err := s.entry(ref).get(ctx)
	if err != nil {
		return "", err
	}
	return secret.field(ref.Field)
}

// Secret returns a set of secrets.
func (s *Store) Secret(ctx context.Context, refs *config.Secrets) (Secret, error) {
	if refs.Whole != nil {
		return s.entry(*refs.Whole).get(ctx)
	}
	all := Secret{Origin: refs.String(), values: map[string]string{"password": ""}}
	// Fields of one path come from one reading of it, or a rotation could split a pair.
	read := map[*entry]Secret{}
	for name, ref := range refs.Fields {
		var err error
		if ref.Source == config.FromVault {
			e := s.entry(*ref)
			if _, ok := read[e]; !ok {
				if read[e], err = e.get(ctx); err != nil {
					return Secret{}, err
				}
			}
			all.Version, all.Refreshed, all.Expires = read[e].Version, read[e].Refreshed, read[e].Expires
			all.values[name], err = read[e].field(ref.Field)
		} else {
			all.values[name], err = s.Text(ctx, *ref)
		}
		if err != nil {
			return Secret{}, err
		}
	}
	return all, nil
}

// Account returns a set of secrets as an Account.
func (s *Store) Account(ctx context.Context, refs *config.Secrets) (Account, error) {
	secret, err := s.Secret(ctx, refs)
	if err != nil {
		return Account{}, err
	}
	return secret.Account()
}

// Prefetch starts to fetch every secret that the configuration names.
func (s *Store) Prefetch() {
	for ref := range references(s.config.Load()) {
		if ref.Source == config.File || ref.Source == config.FromVault {
			s.entry(ref)
		} else if _, err := readLocal(ref); err != nil {
			s.log.Warn("cannot read a secret", "error", err)
		}
	}
}

// Reconfigure changes to another configuration with the same Vault, unless a
// secret that is new in it cannot be read. Those of the old one keep their leases.
func (s *Store) Reconfigure(ctx context.Context, c *config.Config) (err error) {
	old := s.config.Swap(c)
	known := references(old)
	s.Prefetch()
	for ref, whole := range references(c) {
		if _, seen := known[ref]; seen || err != nil {
			continue
		} else if whole {
			_, err = s.entry(ref).get(ctx)
		} else {
			_, err = s.Text(ctx, ref)
		}
	}
	if err != nil {
		s.config.Store(old)
	}
	s.dropUnused()
	return err
}

// dropUnused stops keeping fresh what the configuration no longer names.
func (s *Store) dropUnused() {
	used := map[config.Secret]bool{}
	for ref := range references(s.config.Load()) {
		ref.Field = ""
		used[ref] = true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for ref, e := range s.entries {
		if !used[ref] {
			close(e.dropped)
			delete(s.entries, ref)
		}
	}
}

// references returns the secrets that c names, with true for those of which it takes every field.
func references(c *config.Config) map[config.Secret]bool {
	all := map[config.Secret]bool{}
	add := func(ref *config.Secret, whole bool) {
		if ref != nil {
			all[*ref] = whole
		}
	}
	addAll := func(refs *config.Secrets) {
		if refs != nil {
			add(refs.Whole, true)
			for _, ref := range refs.Fields {
				add(ref, false)
			}
		}
	}
	add(c.CatalogURL, false)
	for _, user := range c.Users {
		add(user.Password, false)
	}
	for _, backend := range c.Backends {
		addAll(backend.Account)
		for _, account := range backend.Accounts {
			addAll(account)
		}
	}
	for _, credential := range c.Credentials {
		addAll(credential.Secret)
	}
	return all
}

// Failing counts the files and Vault paths whose last reading failed.
func (s *Store) Failing() (count int) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, e := range s.entries {
		if e.state.Load().err != nil {
			count++
		}
	}
	return count
}

func (s *Store) entry(ref config.Secret) *entry {
	ref.Field = ""
	s.mu.RLock()
	e := s.entries[ref]
	s.mu.RUnlock()
	if e != nil {
		return e
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if e = s.entries[ref]; e == nil {
		e = newEntry(s, ref)
		s.entries[ref] = e
		go e.run()
	}
	return e
}

// refetchLeased follows a new login to Vault: leases end with the token that obtained them.
func (s *Store) refetchLeased() {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, e := range s.entries {
		if r := e.state.Load().reading; r != nil && r.lease != "" {
			e.wakeUp()
		}
	}
}

// readLocal returns a secret that is not in Vault.
func readLocal(ref config.Secret) (string, error) {
	value := ref.Path
	switch ref.Source {
	case config.Env:
		value = os.Getenv(ref.Path)
	case config.File:
		text, err := os.ReadFile(ref.Path)
		if err != nil {
			return "", err
		}
		value = strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n")
	}
	if value == "" {
		return "", fmt.Errorf("%s is not set, or is empty", ref)
	}
	return value, nil
}
