package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"
)

// ServerTLS is a listener's certificate.
type ServerTLS struct {
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
	// ClientCA, if set, must have signed a certificate that each client shows.
	ClientCA string `yaml:"client_ca"`
	// ClientCertOptional lets in clients that show none, by their password.
	ClientCertOptional bool `yaml:"client_cert_optional"`
}

// ClientTLS says how to verify a backend. Left empty, it trusts the system's authorities.
type ClientTLS struct {
	CA         string `yaml:"ca"`
	Cert       string `yaml:"cert"`
	Key        string `yaml:"key"`
	ServerName string `yaml:"server_name"`
}

// Load reads the files. A nil receiver gives nil.
func (t *ServerTLS) Load() (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	config, pool, err := loadTLS(t.Cert, t.Key, t.ClientCA)
	if pool != nil {
		config.ClientCAs, config.ClientAuth = pool, tls.RequireAndVerifyClientCert
	}
	if t.ClientCertOptional {
		config.ClientAuth = tls.VerifyClientCertIfGiven
	}
	return config, err
}

// Load reads the files. A nil receiver gives nil.
func (t *ClientTLS) Load() (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	config, pool, err := loadTLS(t.Cert, t.Key, t.CA)
	config.RootCAs, config.ServerName = pool, t.ServerName
	return config, err
}

// Transport returns a new transport for requests to the credential's endpoint, with its proxy and authority.
func (c *Credential) Transport() (*http.Transport, error) {
	t := http.DefaultTransport.(*http.Transport).Clone()
	if t.Proxy = nil; c.Proxy != "" { // not the environment's: Sluice connects only where the file says
		proxy, _ := url.Parse(c.Proxy) // it has been validated
		t.Proxy = http.ProxyURL(proxy)
	}
	var err error
	if t.TLSClientConfig, err = (&ClientTLS{CA: c.CA}).Load(); err != nil {
		return nil, fmt.Errorf("credential %s: %w", c.Name, err)
	}
	return t, nil
}

// KeepLoaded calls load, and returns a function that gives the result. At most
// once a second that calls load again, so that files can be replaced while in
// use. If they cannot be read, it warns, and gives what they last held.
func KeepLoaded(load func() (*tls.Config, error), log *slog.Logger) (func() *tls.Config, error) {
	current, err := load()
	if current == nil || err != nil {
		return func() *tls.Config { return nil }, err
	}
	var mu sync.Mutex
	loaded, failing := time.Now(), false
	return func() *tls.Config {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(loaded) > time.Second {
			next, err := load()
			if err == nil {
				current = next
			} else if !failing {
				log.Warn("cannot read a certificate again; the last one stays in use", "error", err)
			}
			loaded, failing = time.Now(), err != nil
		}
		return current
	}, nil
}

func loadTLS(cert, key, ca string) (*tls.Config, *x509.CertPool, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return config, nil, fmt.Errorf("certificate %s: %w", cert, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if ca == "" {
		return config, nil, nil
	}
	pool := x509.NewCertPool()
	pem, err := os.ReadFile(ca)
	if err == nil && !pool.AppendCertsFromPEM(pem) {
		err = fmt.Errorf("%s holds no PEM certificate", ca)
	}
	return config, pool, err
}
