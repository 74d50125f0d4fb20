package credentials

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/vault/api"

	"sluice/config"
)

const vaultTimeout = 5 * time.Second

// vault is a connection to Vault that stays logged in.
type vault struct {
	ctx    context.Context
	config config.Vault
	log    *slog.Logger
	client *api.Client
	// onLogin is called after each login but the first.
	onLogin func()
	// apiPaths caches where each secret is to be read.
	apiPaths sync.Map

	mu    sync.Mutex
	token *token
}

func newVault(ctx context.Context, c config.Vault, log *slog.Logger, onLogin func()) (*vault, error) {
	settings := api.DefaultConfig()
	if settings.Error != nil {
		return nil, settings.Error
	}
	// A retried read of a leased secret would issue a second one.
	settings.Timeout, settings.MaxRetries = vaultTimeout, 0
	if c.Address != "" {
		settings.Address, settings.AgentAddress = c.Address, ""
	}
	if c.CA != "" {
		if err := settings.ConfigureTLS(&api.TLSConfig{CACert: c.CA}); err != nil {
			return nil, err
		}
	}
	client, err := api.NewClient(settings)
	if err != nil {
		return nil, err
	}
	if c.Namespace != "" {
		client.SetNamespace(c.Namespace)
	}
	return &vault{ctx: ctx, config: c, log: log, client: client, onLogin: onLogin}, nil
}

// read fetches a secret. One without a lease is due again after interval.
func (v *vault) read(ctx context.Context, ref config.Secret, interval time.Duration) (*reading, error) {
	t, err := v.currentToken(ctx)
	if err != nil {
		return nil, err
	}
	r, err := v.readAs(ctx, t, ref, interval)
	if !isDenied(err) {
		return r, explain(err)
	}
	// Vault answers alike for a dead token and for a path that the token may not read.
	if _, dead := t.client.Auth().Token().LookupSelfWithContext(ctx); dead == nil {
		return nil, withdrawn{errors.New("the policy of Sluice's token in Vault does not let it read this, or no engine is mounted there")}
	}
	if t, err = v.replaceToken(ctx, t); err != nil {
		return nil, err
	}
	r, err = v.readAs(ctx, t, ref, interval)
	return r, explain(err)
}

func (v *vault) readAs(ctx context.Context, t *token, ref config.Secret, interval time.Duration) (*reading, error) {
	path, err := v.apiPath(ctx, t, ref.Path)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	reply, err := t.client.Logical().ReadWithContext(ctx, path)
	if err != nil {
		return nil, err
	}
	r := &reading{Secret: Secret{Origin: ref.String(), Refreshed: now, values: map[string]string{}}, token: t, due: now.Add(interval)}
	var data map[string]any
	if reply != nil {
		if data = reply.Data; path != ref.Path {
			metadata, _ := data["metadata"].(map[string]any)
			r.Version = fmt.Sprint(metadata["version"])
			data, _ = data["data"].(map[string]any) // null once that version is deleted
		}
	}
	if data == nil {
		v.apiPaths.Delete(ref.Path) // the mount may have been upgraded
		if path != ref.Path && strings.Contains(path, "/data/data/") {
			return nil, withdrawn{errors.New("there is no such secret in Vault; leave out data/, as for `vault kv get`")}
		}
		return nil, withdrawn{errors.New("there is no such secret in Vault")}
	}
	for name, value := range data {
		if value != nil {
			r.values[name] = fmt.Sprint(value)
		}
	}
	// KV version 1 gives a duration too, but no id: that is only a hint.
	if reply.LeaseID != "" {
		r.lease, r.renewable, r.term = reply.LeaseID, reply.Renewable, seconds(reply.LeaseDuration)
		// The AliCloud engine's keys can end before their lease does.
		if end, err := time.Parse(time.RFC3339, r.values["expiration"]); err == nil {
			r.term = min(r.term, end.Sub(now))
		}
		r.Expires, r.due = now.Add(r.term), now.Add(r.term/2)
	} else if left, err := strconv.Atoi(r.values["ttl"]); err == nil && r.values["last_vault_rotation"] != "" {
		r.due = now.Add(min(interval, seconds(left+1))) // a static database account, which rotates then
	}
	return r, nil
}

// apiPath turns a path as one types it after `vault kv get` into the API's.
func (v *vault) apiPath(ctx context.Context, t *token, path string) (string, error) {
	if known, ok := v.apiPaths.Load(path); ok {
		return known.(string), nil
	}
	mount, err := t.client.Logical().ReadWithContext(ctx, "sys/internal/ui/mounts/"+path)
	if err != nil || mount == nil {
		return path, err
	}
	resolved := path
	if options, _ := mount.Data["options"].(map[string]any); options["version"] == "2" {
		prefix, _ := mount.Data["path"].(string)
		// The mount's path may start with a namespace that the caller's leaves out.
		for prefix != "" && !strings.HasPrefix(path, prefix) {
			_, prefix, _ = strings.Cut(prefix, "/")
		}
		resolved = prefix + "data/" + strings.TrimPrefix(path, prefix)
	}
	v.apiPaths.Store(path, resolved)
	return resolved, nil
}

// renew extends a lease. It returns nil if a new secret should be fetched instead.
func (v *vault) renew(ctx context.Context, old *reading) *reading {
	if old == nil || !old.renewable || old.token.replaced.Load() {
		return nil
	}
	now := time.Now()
	reply, err := old.token.client.Sys().RenewWithContext(ctx, old.lease, int(old.term.Seconds()))
	if err != nil || reply == nil {
		return nil
	}
	r, granted := *old, seconds(reply.LeaseDuration)
	r.Refreshed, r.Expires, r.due = now, now.Add(granted), now.Add(granted/2)
	r.renewable = granted >= old.term // less means that it has reached its maximum
	return &r
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func isDenied(err error) bool {
	reply, ok := errors.AsType[*api.ResponseError](err)
	return ok && reply.StatusCode == http.StatusForbidden
}

// explain puts a failure of Vault's on one line.
func explain(err error) error {
	if reply, ok := errors.AsType[*api.ResponseError](err); ok {
		return fmt.Errorf("the answer from Vault was %d: %s", reply.StatusCode, strings.Join(strings.Fields(strings.Join(reply.Errors, "; ")), " "))
	}
	if err != nil && !errors.Is(err, errWithdrawn) {
		return errors.New("cannot reach Vault: " + err.Error())
	}
	return err
}
