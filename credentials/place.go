package credentials

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sluice/config"
)

// OwnObjects is the form of a use of a store with a session's own keys. Its credential only names the endpoint.
const OwnObjects Form = "own objects"

// A Place is a name, a prefix or a glob in a store.
type Place struct {
	Endpoint string `json:"endpoint"`
	// Path is bucket/key, with nothing escaped.
	Path string `json:"path"`
}

// String returns the place as users write it.
func (p Place) String() string { return "s3://" + p.Path }

// Join returns the place whose path goes on with more.
func (p Place) Join(more string) Place { return Place{p.Endpoint, p.Path + more} }

// Virtual reports whether the store wants the bucket in the host's name.
func (p Place) Virtual() bool {
	bucket, _, _ := strings.Cut(p.Path, "/")
	_, host, _ := strings.Cut(p.Endpoint, "://")
	return cloudHost.MatchString(host) && virtualHost.MatchString(host) && !strings.Contains(bucket, ".")
}

// URL returns the place as ClickHouse, and ForURL, read it.
func (p Place) URL() string { return location{path: p.Path, virtual: p.Virtual()}.url(p.Endpoint) }

// Overlaps reports whether two prefixes can have a name in common.
func (p Place) Overlaps(other Place) bool {
	return p.Endpoint == other.Endpoint && (strings.HasPrefix(p.Path, other.Path) || strings.HasPrefix(other.Path, p.Path))
}

// PlaceOf returns where a use of a store leads.
func (g Grants) PlaceOf(use Use) (Place, error) {
	c := g.Named(use.Credential)
	if c == nil {
		return Place{}, fmt.Errorf("the credential %s is no longer configured", use.Credential)
	}
	l, err := parseLocation(use.Location, c.Endpoint)
	if err == nil && l.version != "" {
		err = errors.New("it names a version of an object, which only s3() can read")
	}
	return Place{c.Endpoint, l.path}, err
}

// ForOwnKeys picks the store that a session's own keys go to: the one that a URL
// names, else the one with the chosen host, else the only one.
func (g Grants) ForOwnKeys(user *config.User, text, chosenHost string, access Access) (Use, error) {
	var uses []Use
	reason := errOtherStore
	for _, c := range g {
		if c.Type != config.S3 {
			continue
		}
		l, err := parseLocation(text, c.Endpoint)
		if err == nil {
			_, err = expand(l.path)
		}
		if err != nil && !errors.Is(err, errOtherStore) {
			reason = err
		} else if err == nil && !slices.ContainsFunc(uses, func(u Use) bool { return g.Named(u.Credential).Endpoint == c.Endpoint }) {
			uses = append(uses, Use{Credential: c.Name, Form: OwnObjects, Location: l.url(c.Endpoint)})
		}
	}
	if chosen := g.StoreAt(chosenHost); chosen != nil && len(uses) > 1 {
		uses = slices.DeleteFunc(uses, func(u Use) bool { return g.Named(u.Credential).Endpoint != chosen.Endpoint })
	}
	switch len(uses) {
	case 0:
		return Use{}, denial(user, access, text, reason)
	case 1:
		return uses[0], nil
	}
	return Use{}, denial(user, access, text, errors.New("several stores are configured; write the URL with its host, or set aws_endpoint"))
}

// StoreAt returns a credential for the store at a host, which may come with its scheme, or nil.
func (g Grants) StoreAt(host string) *config.Credential {
	for _, c := range g {
		if c.Type == config.S3 && HostOf(c.Endpoint) == HostOf(host) {
			return c
		}
	}
	return nil
}

// HostOf returns the host of an endpoint that is written with its scheme or without.
func HostOf(endpoint string) string {
	before, after, _ := strings.Cut(endpoint, "://")
	return canonicalHost(strings.TrimSuffix(cmp.Or(after, before), "/"))
}

// OwnSecret returns keys that a user brought.
func OwnSecret(k Keys) Secret {
	return Secret{Origin: "the session's keys", values: map[string]string{"access_key": k.ID, "secret_key": k.Secret, "session_token": k.Token}}
}
