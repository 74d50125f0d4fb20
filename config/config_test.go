package config

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
)

func manual(t testing.TB) string {
	page, err := os.ReadFile("../docs/configuration.md")
	require.NoError(t, err)
	return strings.Split(strings.Split(string(page), "```yaml\n")[1], "```")[0]
}

func TestManualsExample(t *testing.T) {
	c, err := parse("/etc/sluice/sluice.yaml", []byte(manual(t)))
	require.NoError(t, err)
	require.Equal(t, "/etc/sluice/sluice.db", c.Catalog)
	require.Equal(t, &Secret{FromVault, "secret/sluice/users", "dbadmin"}, c.Users["dbadmin"].Password)
	require.Equal(t, "file:/etc/sluice/etl.password", c.Backends["shop"].AccountOf(c.Users["loader"]).Fields["password"].String())
	require.Nil(t, c.Backends["events"].AccountOf(c.Users["ana"]))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := strings.Replace(string(Starter), `"env:LOADER_PASSWORD"`, "0123", 1)
	want, err := parse("sluice.yaml", []byte(clean))
	require.NoError(t, err)
	require.Equal(t, "0123", want.Users["loader"].Password.Path)
	wide := ""
	for _, unit := range utf16.Encode([]rune("\ufeff" + clean)) {
		wide += string([]byte{byte(unit), byte(unit >> 8)})
	}
	for _, text := range []string{"\ufeff" + clean, wide, strings.ReplaceAll(clean, "\n", "\r\n"), "---\n" + clean + "\n---\n",
		strings.Replace(clean, "type: clickhouse", "type: ClickHouse", 1), strings.Replace(clean, "[loaders]", "loaders", 1)} {
		got, err := parse("sluice.yaml", []byte(text))
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestOwnKeysComeBeforeMergedOnes(t *testing.T) {
	c, err := parse("f", []byte(`backends: {shop: {type: mysql, addresses: [127.0.0.1:3306], account: {username: own}}}
listeners: [{protocol: mysql, address: "127.0.0.1:3307", backend: shop}]
users:
  boss: &boss {password: x, roles: [admin], attributes: {clearance: high}, may_act_as: [ana]}
  ana: &ana {roles: [staff], <<: *boss, attributes: {region: eu}, may_act_as: }
  bob: {<<: [*ana, *boss], password: y}
`))
	require.NoError(t, err)
	for name, password := range map[string]string{"ana": "x", "bob": "y"} {
		require.Equal(t, &User{Name: name, Password: &Secret{Path: password}, Roles: []string{"staff"}, Attributes: map[string]string{"region": "eu"}}, c.Users[name])
	}
	_, err = parse("f", []byte("users: &a {<<: [*a, *a]}"))
	require.ErrorContains(t, err, "an alias that refers to itself")
}

func TestStarterWithItsExamplesTurnedOn(t *testing.T) {
	_, body, _ := strings.Cut(string(Starter), "\n\n")
	c, err := parse("f", []byte(regexp.MustCompile(`(?m)^( *)# `).ReplaceAllString(body, "$1")))
	require.NoError(t, err)
	require.True(t, c.Users["dbadmin"].IsAdmin())
	for _, l := range c.Listeners {
		require.NotNil(t, c.Backends[l.Backend].AccountOf(c.Users["dbadmin"]), l.Address)
	}
}

func TestMistakes(t *testing.T) {
	const base = `backends:
  events: {type: clickhouse, addresses: [127.0.0.1:9000], account: "vault:secret/own", accounts: {loaders: "vault:secret/etl"}}
listeners:
  - {protocol: clickhouse, address: "127.0.0.1:9001", backend: events}
users:
  loader: {password: hunter2, roles: [loaders]}
credentials:
  lake: {type: s3, endpoint: "https://host", secret: "vault:secret/lake", grants: [{to: [loaders], read: [test/]}]}
`
	for _, c := range [][3]string{
		{"roles:", "role:", "f:6: users.loader.role is not a known key; did you mean roles?"},
		{"backend: events", "backend: event", `f:4: listeners.0.backend names no backend: "event"; did you mean events?`},
		{"to: [loaders]", "to: [loders]", `f:8: credentials.lake.grants.0.to names no user or role: "loders"; did you mean loaders?`},
		{"127.0.0.1:9001", ":9001", "f:4: listeners.0.address is not on loopback"},
		{"127.0.0.1:9000", "db:9000", "add tls, or say plaintext: true"},
		{"127.0.0.1:9000", "db", `must be HOST:PORT, not "db"`},
		{"protocol: clickhouse", "protocol: clickhouse-http", "has no http_addresses"},
		{"type: s3", "type: gcs", "the choices are kafka, maxcompute, s3"},
		{"read: [test/]", `read: ["s3://test/*"]`, "write bucket/prefix/, with no scheme or wildcard"},
		{`"https://host"`, "host", "must be a URL"},
		{`"vault:secret/own"`, "hunter2", "f:2: backends.events.account must be vault:PATH, or a map of fields"},
		{"password: hunter2", `password: "vault:secret/users"`, "must name one field"},
		{"password: hunter2, ", "", "users.loader.password is missing"},
		{"hunter2", "hunter2, password: x", "is given twice"},
		{"hunter2", "'hunter2", "f: yaml: line 6"},
		{"users:", "users:\n  admin: {password: x}", "has the name of a role"},
		{"users:", "limits: {login_time: 5}\nusers:", "must be a duration with its unit"},
		{"users:", "limits: {transfers: 0}\nusers:", "limits.transfers must be above zero"},
		{"users:", "catalog: vault:secret/catalog\nusers:", "must name one field, as in vault:secret/catalog#url"},
		{"users:", "catalog: postgres://u:hunter2@localhost/db\nusers:", "must be mysql://"},
		{"users:", "catalog: mysql://u:hunter2#@localhost/db\nusers:", "%23"},
		{"users:", "catalog: mysql://u:hunter2@localhost\nusers:", "must be mysql://"},
		{"users:", "catalog: mysql://u:hunter2@db/sluice\nusers:", "add ?tls=true"},
		{"users:", "catalog: mysql://u:hunter2@db/sluice?tlss=true\nusers:", "did you mean tls?"},
		{"password: hunter2", "certificate: loader", "needs a listener with tls.client_ca"},
		{"type: s3", "type: s3, proxy: hunter2", "proxy must be a URL"},
		{"password: hunter2", "password:hunter2", "f:6: users.loader.password needs a space after its colon"},
		{`"vault:secret/own"`, "{username: own, password:hunter2}", "account.password needs a space after its colon"},
		{"password: hunter2", "password=hunter2", "users.loader.password needs a colon and a space"},
		{"password: hunter2", "password hunter2", "users.loader.password needs a colon and a space"},
		{"hunter2", "*hunter2", "f: a value starts with *"},
		{"hunter2", "“hunter2”", "is in curly quotes"},
		{"hunter2", `"${hunter2}"`, "write env:NAME"},
		{"users:", "users:\n  ana:\n    password: x\n    roles: loaders, admin", "f:8: users.ana.roles has a comma"},
		{"users:", "vault: {address: 127.0.0.1:8200}\nusers:", "vault.address must be a URL"},
		{"users:", "audit: ./sluice.db\nusers:", "audit is the catalog's file"},
		{"127.0.0.1:9001", "127.0.0.1:9000", "listeners.0.address is an address of backend events"},
		{"type: clickhouse", "type: clickhouse, tls: {key: k}", "tls.cert is missing"},
		{"hunter2", "hunter2, <<: x", "users.loader.<< must be a map"},
	} {
		_, err := parse("f", []byte(strings.Replace(base, c[0], c[1], 1)))
		require.ErrorContains(t, err, c[2])
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(manual(f))
	f.Add("users: &a {x: {<<: *a}}")
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := parse("f", []byte(text)); err == nil {
			for _, l := range c.Listeners {
				require.NotNil(t, c.Backends[l.Backend].Account)
			}
		}
	})
}
