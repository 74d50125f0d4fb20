// Package credentials fetches secrets and keeps them fresh, decides who may use
// which for what, and strikes them from text.
package credentials

import (
	"cmp"
	"fmt"
	"time"
)

// A Secret is a set of named values, as its source last gave them.
type Secret struct {
	// Origin is the reference that it came from.
	Origin string
	// Version is that of a KV version 2 secret, else empty.
	Version   string
	Refreshed time.Time
	// Expires is zero for a secret without a lease.
	Expires time.Time

	values map[string]string
}

// String keeps the values out of anything that prints a Secret.
func (s Secret) String() string { return s.Origin }

func (s Secret) field(name string) (string, error) {
	if value := s.values[name]; value != "" {
		return value, nil
	}
	return "", fmt.Errorf("%s has no field %q", s.Origin, name)
}

// An Account is a user name and password, on a backend or a Kafka cluster.
type Account struct{ Username, Password string }

// Account reads the secret as one. The password may be empty, but not absent from Vault.
func (s Secret) Account() (Account, error) {
	username, err := s.field("username")
	password, present := s.values["password"]
	if err == nil && !present {
		_, err = s.field("password")
	}
	return Account{username, password}, err
}

// Keys open an object store.
type Keys struct{ ID, Secret, Token string }

// Keys reads the secret as a pair of keys, perhaps with a token.
func (s Secret) Keys() (Keys, error) {
	id, noID := s.field("access_key")
	secret, noSecret := s.field("secret_key")
	// Old versions of Vault, and its AliCloud engine, say security_token.
	return Keys{id, secret, cmp.Or(s.values["session_token"], s.values["security_token"])}, cmp.Or(noID, noSecret)
}

// Sensitive returns the values that no client may see.
func (s Secret) Sensitive() []string {
	var values []string
	for _, name := range []string{"access_key", "secret_key", "session_token", "security_token", "password"} {
		if value := s.values[name]; value != "" {
			values = append(values, value)
		}
	}
	return values
}
