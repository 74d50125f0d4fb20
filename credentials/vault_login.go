package credentials

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hashicorp/vault/api"

	"sluice/config"
)

// A token is one login to Vault.
type token struct {
	client *api.Client
	// ends is nil for a token that does not expire.
	ends     atomic.Pointer[time.Time]
	replaced atomic.Bool
}

func (t *token) expiry() time.Time {
	if end := t.ends.Load(); end != nil {
		return *end
	}
	return time.Time{}
}

func (t *token) lastsFor(d time.Duration) { t.ends.Store(new(time.Now().Add(d))) }

func (v *vault) currentToken(ctx context.Context) (*token, error) { return v.replaceToken(ctx, nil) }

// replaceToken logs in, unless another caller has already replaced stale.
func (v *vault) replaceToken(ctx context.Context, stale *token) (*token, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.token != stale {
		return v.token, nil
	}
	client, grant, err := v.logIn(ctx)
	if err != nil {
		return nil, fmt.Errorf("logging in to Vault: %w", err)
	}
	term, _ := grant.TokenTTL()
	if stale != nil && client.Token() == stale.client.Token() {
		if term > 0 { // the configured token has not changed, but something else may be renewing it
			stale.lastsFor(term)
		}
		return stale, nil
	}
	v.token = &token{client: client}
	if term > 0 {
		renewable, _ := grant.TokenIsRenewable()
		v.token.lastsFor(term)
		go v.maintain(v.token, term, renewable)
	}
	if stale != nil {
		stale.replaced.Store(true)
		v.onLogin()
	}
	return v.token, nil
}

// logIn returns a client with a token, and Vault's description of that token.
// It reads its own secrets afresh, because Kubernetes and Vault Agent replace their files.
func (v *vault) logIn(ctx context.Context) (*api.Client, *api.Secret, error) {
	client, err := v.client.CloneWithHeaders()
	if err != nil {
		return nil, nil, err
	}
	form, refs, mount := map[string]any{}, map[string]*config.Secret{"token": v.config.Token}, ""
	if role := v.config.AppRole; role != nil {
		refs, mount = map[string]*config.Secret{"role_id": role.RoleID, "secret_id": role.SecretID}, role.Mount
	} else if pod := v.config.Kubernetes; pod != nil {
		refs, mount, form["role"] = map[string]*config.Secret{"jwt": pod.JWT}, pod.Mount, pod.Role
	}
	for name, ref := range refs {
		if ref != nil {
			if form[name], err = readLocal(*ref); err != nil {
				return nil, nil, err
			}
		}
	}

	if mount == "" {
		if given, ok := form["token"].(string); ok {
			client.SetToken(given)
		}
		if client.Token() == "" {
			return nil, nil, errors.New("there is no token: set vault.token, or VAULT_TOKEN")
		}
		grant, err := client.Auth().Token().LookupSelfWithContext(ctx)
		return client, grant, explain(err)
	}
	client.ClearToken()
	grant, err := client.Logical().WriteWithContext(ctx, "auth/"+mount+"/login", form)
	if err != nil {
		return nil, nil, explain(err)
	}
	if grant == nil || grant.Auth == nil {
		return nil, nil, errors.New("the answer from Vault holds no token")
	}
	client.SetToken(grant.Auth.ClientToken)
	return client, grant, nil
}

// maintain renews a token at half its life, and logs in again when it can go no further.
func (v *vault) maintain(t *token, term time.Duration, renewable bool) {
	for warned := false; ; {
		select {
		case <-v.ctx.Done():
			return
		case <-time.After(max(time.Until(t.expiry())/2, retryDelay/2)):
		}
		if t.replaced.Load() || time.Now().After(t.expiry()) {
			return // the next read is denied, and logs in again
		}
		if renewable {
			if grant, err := t.client.Auth().Token().RenewSelfWithContext(v.ctx, int(term.Seconds())); err == nil {
				// At its maximum, a renewal succeeds with less than was asked for.
				granted, _ := grant.TokenTTL()
				if t.lastsFor(granted); granted >= term {
					continue
				}
			}
		}
		if next, err := v.replaceToken(v.ctx, t); err == nil && next != t {
			return
		} else if !warned && v.ctx.Err() == nil {
			warned = true
			v.log.Warn("the Vault token cannot be renewed or replaced", "expires", t.expiry(), "error", err)
		}
	}
}
