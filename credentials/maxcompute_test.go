package credentials

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/config"
	"sluice/external/tunnel"
)

func TestForTable(t *testing.T) {
	entry := func(name, endpoint, service string, read ...string) *config.Credential {
		c := store(name, endpoint, read...)
		c.Type, c.ServiceEndpoint = config.MaxCompute, service
		return c
	}
	grants := Grants{entry("east", "https://dt.east", "https://service.east/api", "Shop", "both.*"), entry("narrow", "https://dt.east", "", "shop.pay*"),
		store("objects", "https://store", "shop"), entry("single", "http://one:8080", "", "both.*")}
	for _, c := range []struct {
		endpoint, project, table string
		routed                   bool
		want                     string
	}{
		{"", "SHOP", "orders", false, "east https://dt.east"},
		{"http://DT.east:80/elsewhere", "shop", "orders", true, "east https://service.east/api"},
		{"service.east/api", "shop", "orders", false, "east https://dt.east"},
		{"", "shop", "payroll", false, "narrow https://dt.east"},
		{"http://one:8080/api/", "both", "t", true, "single http://one:8080/api"},
		{"http://one:8080/other", "both", "t", true, "single http://one:8080"},
		{"", "both", "t", false, "both east and single have that table"},
		{"http://one:8080", "shop", "orders", false, "user loader may not read shop.orders: no grant covers it"},
		{"http://one:8081", "both", "t", false, "names its host"},
		{"https://store", "shop", "orders", false, "names its host"},
		{"/", "shop", "orders", false, "names its host"},
		{"", "shop.x", "orders", false, "only letters, digits and _"},
	} {
		table := tunnel.Table{Project: c.project, Name: c.table}
		use, err := grants.ForTable(loader, c.endpoint, table, c.routed, Read)
		if err != nil {
			require.ErrorContains(t, err, c.want, c)
			continue
		}
		endpoint, back := use.Table()
		require.Equal(t, c.want, use.Credential+" "+endpoint)
		require.Equal(t, table, back)
		require.NoError(t, grants.Allow(loader, use, Read))
		require.Error(t, grants.Allow(loader, use, Write))
		require.Error(t, grants.Allow(&config.User{Name: "ana"}, use, Read))
	}
}
