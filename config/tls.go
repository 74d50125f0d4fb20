package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// ServerTLS is a listener's certificate.
type ServerTLS struct {
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
	// ClientCA, if set, must have signed a certificate that each client shows.
	ClientCA string `yaml:"client_ca"`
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
