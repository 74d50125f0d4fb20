package credentials

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"sluice/config"
	"sluice/external/tunnel"
)

// MaxCompute makes the clients of one credential.
type MaxCompute struct {
	// Quota, if set, names the Tunnel quota that they use.
	Quota string

	credential *config.Credential
	secret     func(context.Context) (Secret, error)
	transport  *http.Transport
}

// NewMaxCompute returns that of c, whose present secret the function gives. It connects to nothing yet.
func NewMaxCompute(c *config.Credential, secret func(context.Context) (Secret, error)) (*MaxCompute, error) {
	transport, err := c.Transport()
	return &MaxCompute{credential: c, secret: secret, transport: transport}, err
}

// MaxCompute is NewMaxCompute with the store's secret.
func (s *Store) MaxCompute(c *config.Credential) (*MaxCompute, error) {
	return NewMaxCompute(c, func(ctx context.Context) (Secret, error) { return s.Secret(ctx, c.Secret) })
}

// Close ends the connections that its clients have left idle.
func (m *MaxCompute) Close() { m.transport.CloseIdleConnections() }

// At returns a client of an endpoint that the credential names.
func (m *MaxCompute) At(endpoint string) *tunnel.Client {
	return &tunnel.Client{
		Endpoint: endpoint, Transport: m.transport, Region: m.credential.Region, Quota: m.Quota,
		Keys: func(ctx context.Context) (tunnel.Keys, error) {
			secret, err := m.secret(ctx)
			if err != nil {
				return tunnel.Keys{}, err
			}
			keys, err := secret.Keys()
			return tunnel.Keys(keys), err
		},
		Redact: func(k tunnel.Keys, text []byte) { NewRedactor(OwnSecret(Keys(k)).Sensitive()).Redact(text) },
	}
}

// Route returns a client of a project's Tunnel. The service's answer can only pick one of the credential's own endpoints.
func (m *MaxCompute) Route(ctx context.Context, service, project string) (*tunnel.Client, error) {
	c := m.credential
	host, err := m.At(service).Route(ctx, project)
	if err != nil && c.ServiceEndpoint == "" && !strings.HasSuffix(service, servicePath) {
		err = fmt.Errorf("%w; if that is a Tunnel endpoint, give the credential %s a service_endpoint", err, c.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("asking %s for the Tunnel of %s: %w", service, project, err)
	}
	endpoint := endpointAt(c, host)
	if endpoint == "" {
		return nil, fmt.Errorf("MaxCompute says that the Tunnel of %s is at %s, which the credential %s does not name; "+
			"if that is right, make it the endpoint, with service_endpoint: %s", project, host, c.Name, service)
	}
	return m.At(strings.TrimSuffix(endpoint, servicePath)), nil
}
