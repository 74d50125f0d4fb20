package config

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A Database is where on a MySQL server a catalog is.
type Database struct {
	Address, Name, User, Password string
	// TLS is nil for a connection in the clear.
	TLS *ClientTLS
}

var databaseOptions = []string{"tls", "ca", "cert", "key", "server_name", "plaintext"}

// ParseDatabaseURL reads mysql://user:password@host:port/database. Its errors never quote the password.
func ParseDatabaseURL(text string) (Database, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != MySQL || u.User == nil || u.Hostname() == "" || len(u.Path) < 2 || strings.Contains(u.Path[1:], "/") {
		return Database{}, errors.New("must be mysql://USER:PASSWORD@HOST:PORT/DATABASE; in the password write # as %23, / as %2F, ? as %3F and % as %25")
	}
	d := Database{Address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")), Name: u.Path[1:], User: u.User.Username()}
	d.Password, _ = u.User.Password()
	options := u.Query()
	for name := range options {
		if !slices.Contains(databaseOptions, name) {
			return Database{}, errors.New("has an unknown option; " + suggest(name, databaseOptions))
		}
	}
	secure, badTLS := strconv.ParseBool(cmp.Or(options.Get("tls"), "false"))
	plaintext, badPlaintext := strconv.ParseBool(cmp.Or(options.Get("plaintext"), "false"))
	switch t := (ClientTLS{CA: options.Get("ca"), Cert: options.Get("cert"), Key: options.Get("key"), ServerName: options.Get("server_name")}); {
	case badTLS != nil, badPlaintext != nil:
		return Database{}, errors.New("must have true or false for tls and plaintext")
	case secure, t != ClientTLS{}:
		t.ServerName = cmp.Or(t.ServerName, u.Hostname())
		d.TLS = &t
	case isRemote(u.Hostname()) && !plaintext:
		return Database{}, errors.New("is not on loopback, and policies could be changed on their way; add ?tls=true, or ?plaintext=true")
	}
	return d, nil
}
