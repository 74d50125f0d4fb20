package proxy

import (
	"context"
	"crypto/tls"

	"sluice/config"
)

// A listener is what an address leads to, in one configuration.
type listener struct {
	protocol string
	target   *target
	route    func(context.Context, *client) error
	// tls is nil without TLS. Each handshake uses what certificate gives then.
	tls         *tls.Config
	certificate func() *tls.Config
	// requireTLS applies to MySQL, where it is the client that asks for TLS.
	requireTLS bool
	// meter is nil if there is no admin address to read it at.
	meter *meter
}

var routes = map[string]func(context.Context, *client) error{
	config.MySQL: serveMySQL, config.ClickHouse: serveNative, config.ClickHouseHTTP: serveHTTP,
}

func (g *Gateway) newListener(c *config.Listener) (l *listener, err error) {
	l = &listener{protocol: c.Protocol, target: g.targets[c.Backend], route: routes[c.Protocol]}
	if g.config.Admin != "" {
		l.meter = g.metrics.meter(c.Backend, c.Protocol)
	}
	if c.TLS != nil {
		l.requireTLS = !c.Plaintext || c.TLS.ClientCA != "" && !c.TLS.ClientCertOptional
		l.certificate, err = config.KeepLoaded(c.TLS.Load, g.log)
		l.tls = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return l.certificate(), nil }}
	}
	return l, err
}
