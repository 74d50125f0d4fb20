package config

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A validator checks a decoded Config, and fills in its names and defaults.
type validator struct {
	*report
	c *Config
	// principals are the users and roles.
	principals []string
}

func (c *Config) validate(r *report) {
	v := &validator{report: r, c: c, principals: []string{AdminRole}}
	for name, user := range c.Users {
		user.Name = name
		v.principals = append(append(v.principals, name), user.Roles...)
	}
	v.general()
	v.vault()
	for _, name := range slices.Sorted(maps.Keys(c.Users)) {
		v.user("users."+name, c.Users[name])
	}
	for _, name := range slices.Sorted(maps.Keys(c.Backends)) {
		c.Backends[name].Name = name
		v.backend("backends."+name, c.Backends[name])
	}
	for i, listener := range c.Listeners {
		v.listener("listeners."+strconv.Itoa(i), listener, c.Listeners[:i])
	}
	for _, name := range slices.Sorted(maps.Keys(c.Credentials)) {
		c.Credentials[name].Name = name
		v.credential("credentials."+name, c.Credentials[name])
	}
}

func (v *validator) require(place string, present bool) {
	if !present {
		v.add(place, "is missing")
	}
}

// oneOf corrects the letter case of a value from a fixed list, and reports whether it is on it.
func (v *validator) oneOf(place string, value *string, choices ...string) bool {
	i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, *value) })
	switch {
	case i >= 0:
		*value = choices[i]
	case *value == "":
		v.add(place, "is missing; "+suggest("", choices))
	default:
		v.add(place, fmt.Sprintf("cannot be %q; %s", *value, suggest(*value, choices)))
	}
	return i >= 0
}

func (v *validator) known(place, what, name string, names []string) bool {
	found := slices.Contains(names, name)
	if !found {
		v.add(place, fmt.Sprintf("names no %s: %q; %s", what, name, suggest(name, names)))
	}
	return found
}

// address checks a host and port, and reports whether traffic to it may leave this machine.
func (v *validator) address(place, address string) (remote bool) {
	host, port, err := net.SplitHostPort(address)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		v.add(place, fmt.Sprintf("must be HOST:PORT, not %q", address))
		return false
	}
	return isRemote(host)
}

func isRemote(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return host != "localhost" && !ip.IsLoopback()
}

func (v *validator) protect(place, address string, protected bool) {
	if v.address(place, address) && !protected {
		v.add(place, "is not on loopback, and passwords and keys would cross it in the clear; add tls, or say plaintext: true")
	}
}

func (v *validator) general() {
	c := v.c
	v.catalog()
	if v.resolve(&c.Audit); c.Audit != "" && filepath.Clean(c.Audit) == filepath.Clean(c.Catalog) {
		v.add("audit", "is the catalog's file")
	}
	if c.Admin != "" {
		v.address("admin", c.Admin)
	}
	v.require("listeners", len(c.Listeners) > 0)
	for place, value := range map[string]int64{
		"vault.refresh": int64(c.Vault.Refresh), "limits.connections": int64(c.Limits.Connections), "limits.login_time": int64(c.Limits.LoginTime),
		"limits.statement_size": int64(c.Limits.StatementSize), "limits.upload_size": int64(c.Limits.UploadSize),
		"limits.stall_time": int64(c.Limits.StallTime), "limits.drain_time": int64(c.Limits.DrainTime),
		"limits.nesting": int64(c.Limits.Nesting), "limits.row_size": int64(c.Limits.RowSize), "limits.open_partitions": int64(c.Limits.OpenPartitions),
		"limits.transfers": int64(c.Limits.Transfers), "limits.temporary_size": int64(c.Limits.TemporarySize), "limits.reader_wait": int64(c.Limits.ReaderWait),
		"limits.staging_memory": int64(c.Limits.StagingMemory),
	} {
		if value <= 0 {
			v.add(place, "must be above zero")
		}
	}
}

func (v *validator) catalog() {
	c := v.c
	secret, err := parseSecret(c.Catalog)
	switch {
	case err != nil:
		v.add("catalog", err.Error())
	case secret.Source == Literal && !strings.Contains(c.Catalog, "://"):
		v.resolve(&c.Catalog)
		return
	case secret.Source == Literal:
		if _, err := ParseDatabaseURL(c.Catalog); err != nil {
			v.add("catalog", err.Error())
		}
	case secret.Source == File:
		v.resolve(&secret.Path)
	case secret.Source == FromVault && secret.Field == "":
		v.add("catalog", "must name one field, as in "+secret.String()+"#url")
	}
	c.Catalog, c.CatalogURL = "MySQL database", &secret
}

func (v *validator) vault() {
	vault := &v.c.Vault
	v.resolve(&vault.CA)
	if u, err := url.Parse(vault.Address); vault.Address != "" && (err != nil || !slices.Contains([]string{"http", "https", "unix"}, u.Scheme)) {
		v.add("vault.address", "must be a URL such as https://vault.example.com:8200")
	}
	secrets, methods := map[string]*Secret{"token": vault.Token}, 0
	if vault.Token != nil {
		methods++
	}
	if role := vault.AppRole; role != nil {
		v.require("vault.approle.role_id", role.RoleID != nil)
		role.Mount = cmp.Or(role.Mount, "approle")
		secrets["approle.role_id"], secrets["approle.secret_id"] = role.RoleID, role.SecretID
		methods++
	}
	if pod := vault.Kubernetes; pod != nil {
		v.require("vault.kubernetes.role", pod.Role != "")
		pod.Mount = cmp.Or(pod.Mount, "kubernetes")
		pod.JWT = cmp.Or(pod.JWT, &Secret{Source: File, Path: "/var/run/secrets/kubernetes.io/serviceaccount/token"})
		secrets["kubernetes.jwt"] = pod.JWT
		methods++
	}
	if methods > 1 {
		v.add("vault", "takes only one of token, approle and kubernetes")
	}
	for key, secret := range secrets {
		if secret != nil && secret.Source == FromVault {
			v.add("vault."+key, "cannot come from Vault, because it is needed to log in there")
		}
	}
}

func (v *validator) user(place string, user *User) {
	v.require(place+".password", user.Password != nil || user.Certificate != "")
	if user.Certificate != "" && !slices.ContainsFunc(v.c.Listeners, func(l *Listener) bool { return l.TLS != nil && l.TLS.ClientCA != "" }) {
		v.add(place+".certificate", "needs a listener with tls.client_ca, the authority that signs clients' certificates")
	}
	shared := user.Name == AdminRole
	for _, other := range v.c.Users {
		shared = shared || slices.Contains(other.Roles, user.Name)
	}
	if shared && !slices.Contains(user.Roles, user.Name) {
		v.add(place, "has the name of a role, and would get that role's accounts and grants; rename the user, or give them the role")
	}
	for _, name := range user.MayActAs {
		v.known(place+".may_act_as", "user", name, slices.Collect(maps.Keys(v.c.Users)))
	}
}

func (v *validator) backend(place string, b *Backend) {
	if !v.oneOf(place+".type", &b.Type, MySQL, ClickHouse) {
		return
	}
	v.require(place+".addresses", len(b.Addresses) > 0)
	for key, addresses := range map[string][]string{"addresses": b.Addresses, "http_addresses": b.HTTPAddresses} {
		for i, address := range addresses {
			v.protect(fmt.Sprintf("%s.%s.%d", place, key, i), address, b.TLS != nil || b.Plaintext)
		}
	}
	v.onlyFor(place, ClickHouse, b.Type, map[string]bool{
		"http_addresses": b.HTTPAddresses != nil, "cluster": b.Cluster != "", "inline_keys": b.InlineKeys})
	v.require(place+".account", b.Account != nil)
	v.fields(place+".account", b.Account, []string{"username"}, "password")
	for name, account := range b.Accounts {
		v.known(place+".accounts."+name, "user or role", name, v.principals)
		v.fields(place+".accounts."+name, account, []string{"username"}, "password")
	}
	if t := b.TLS; t != nil {
		v.resolve(&t.CA, &t.Cert, &t.Key)
		v.require(place+".tls.key", t.Key != "" || t.Cert == "")
		v.require(place+".tls.cert", t.Cert != "" || t.Key == "")
	}
}

func (v *validator) onlyFor(place, wanted, actual string, keys map[string]bool) {
	for key, set := range keys {
		if set && actual != wanted {
			v.add(place+"."+key, "is only for type "+wanted)
		}
	}
}

// fields checks the keys of secrets that are given one by one.
func (v *validator) fields(place string, secrets *Secrets, required []string, optional ...string) {
	if secrets == nil || secrets.Whole != nil {
		return
	}
	for _, key := range required {
		v.require(place+"."+key, secrets.Fields[key] != nil)
	}
	for key, secret := range secrets.Fields {
		if v.known(place+"."+key, "field", key, slices.Concat(required, optional)) && secret == nil {
			delete(secrets.Fields, key)
		}
	}
}

func (v *validator) listener(place string, l *Listener, earlier []*Listener) {
	v.oneOf(place+".protocol", &l.Protocol, MySQL, ClickHouse, ClickHouseHTTP)
	v.protect(place+".address", l.Address, l.TLS != nil || l.Plaintext)
	if l.Address == v.c.Admin || slices.ContainsFunc(earlier, func(other *Listener) bool { return other.Address == l.Address }) {
		v.add(place+".address", "is used twice")
	}
	if t := l.TLS; t != nil {
		v.resolve(&t.Cert, &t.Key, &t.ClientCA)
		v.require(place+".tls.cert", t.Cert != "")
		v.require(place+".tls.key", t.Key != "")
		v.require(place+".tls.client_ca", t.ClientCA != "" || !t.ClientCertOptional)
	}
	if !v.known(place+".backend", "backend", l.Backend, slices.Collect(maps.Keys(v.c.Backends))) {
		return
	}
	switch b := v.c.Backends[l.Backend]; {
	case slices.Contains(b.Addresses, l.Address), slices.Contains(b.HTTPAddresses, l.Address):
		v.add(place+".address", "is an address of backend "+b.Name+"; Sluice needs a port of its own")
	case l.Protocol == MySQL:
	case b.Type == MySQL:
		v.add(place+".protocol", "must be mysql, because backend "+b.Name+" is MySQL")
	case l.Protocol == ClickHouseHTTP && len(b.HTTPAddresses) == 0:
		v.add(place+".backend", "has no http_addresses, which a clickhouse-http listener needs")
	}
}
