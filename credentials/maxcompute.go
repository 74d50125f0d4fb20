package credentials

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"sluice/config"
	"sluice/external/tunnel"
)

// servicePath is the path of every service endpoint.
const servicePath = "/api"

// tableName matches that of a project or a table, and so keeps both from changing a request's path.
var tableName = regexp.MustCompile(`^\w{1,128}$`)

// ForTable picks the credential that names an endpoint, which may be empty, and grants the user a table
// there. The use leads to that credential's own Tunnel endpoint or, if routed, its service endpoint.
func (g Grants) ForTable(user *config.User, endpoint string, t tunnel.Table, routed bool, access Access) (Use, error) {
	deny := func(reason error) (Use, error) { return Use{}, denial(user, access, t.String(), reason) }
	if !tableName.MatchString(t.Project) || !tableName.MatchString(t.Name) {
		return deny(errors.New("the names of a project and a table have only letters, digits and _"))
	}
	var best *config.Credential
	longest, reason, tie := 0, errNoGrant, ""
	if endpoint != "" {
		reason = errors.New("no credential of type maxcompute names its host as endpoint or service_endpoint")
	}
	for _, c := range g {
		if c.Type != config.MaxCompute || endpoint != "" && !namesMaxCompute(c, endpoint) {
			continue
		}
		switch length := tableCoverage(c, user, t, access); {
		case length == 0:
			reason = errNoGrant
		case length > longest:
			best, longest, tie = c, length, ""
		case length == longest && endpoint == "" && c.Endpoint != best.Endpoint:
			tie = c.Name
		}
	}
	switch {
	case best == nil:
		return deny(reason)
	case tie != "":
		return deny(fmt.Errorf("both %s and %s have that table; give its endpoint", best.Name, tie))
	}
	target := best.Endpoint
	if routed {
		// One host may be both endpoints.
		if strings.HasSuffix(strings.TrimRight(endpoint, "/"), servicePath) {
			target = strings.TrimSuffix(target, servicePath) + servicePath
		}
		target = cmp.Or(best.ServiceEndpoint, target)
	}
	return Use{Credential: best.Name, Form: Tables, Location: target + "/projects/" + t.Project + "/tables/" + t.Name}, nil
}

// IsTable reports whether the use is of a MaxCompute table.
func (u Use) IsTable() bool { return u.Form == Tables || u.Form == NamedTables }

// Table returns where a use of a MaxCompute table leads.
func (u Use) Table() (endpoint string, t tunnel.Table) {
	parts := strings.Split(u.Location, "/")
	at := max(0, len(parts)-4)
	parts = append(parts, "", "", "") // the catalog may hold anything
	return strings.Join(parts[:at], "/"), tunnel.Table{Project: parts[at+1], Name: parts[at+3]}
}

func allowTable(c *config.Credential, user *config.User, use Use, access Access) error {
	switch endpoint, t := use.Table(); {
	case !namesMaxCompute(c, endpoint):
		return denial(user, access, t.String(), errOtherStore)
	case tableCoverage(c, user, t, access) == 0:
		return denial(user, access, t.String(), errNoGrant)
	}
	return nil
}

// tableCoverage returns the length of the longest pattern that grants a table, or 0. One without a dot grants projects.
func tableCoverage(c *config.Credential, user *config.User, t tunnel.Table, access Access) (longest int) {
	for _, pattern := range Granted(c, user, access) {
		if !strings.Contains(pattern, ".") {
			pattern += ".*"
		}
		if ok, _ := path.Match(strings.ToLower(pattern), strings.ToLower(t.String())); ok {
			longest = max(longest, len(pattern))
		}
	}
	return longest
}

func namesMaxCompute(c *config.Credential, endpoint string) bool {
	return c.Type == config.MaxCompute && endpointAt(c, endpoint) != ""
}

// endpointAt returns that of a credential's endpoints which has the same host as another, or nothing.
func endpointAt(c *config.Credential, other string) string {
	host := func(endpoint string) string {
		host, _, _ := strings.Cut(HostOf(strings.TrimSpace(endpoint)), "/")
		return canonicalHost(host)
	}
	named := []string{c.Endpoint, c.ServiceEndpoint}
	if i := slices.IndexFunc(named, func(endpoint string) bool { return host(endpoint) == host(other) }); i >= 0 {
		return named[i]
	}
	return ""
}

// MaxCompute makes the clients of one credential.
type MaxCompute struct {
	store      *Store
	credential *config.Credential
	transport  *http.Transport
}

// MaxCompute returns that of c. It connects to nothing yet.
func (s *Store) MaxCompute(c *config.Credential) (*MaxCompute, error) {
	transport, err := c.Transport()
	return &MaxCompute{s, c, transport}, err
}

// Close ends the connections that its clients have left idle.
func (m *MaxCompute) Close() { m.transport.CloseIdleConnections() }

// At returns a client of an endpoint that the credential names.
func (m *MaxCompute) At(endpoint string) *tunnel.Client {
	return &tunnel.Client{
		Endpoint: endpoint, Transport: m.transport, Region: m.credential.Region,
		Keys: func(ctx context.Context) (tunnel.Keys, error) {
			secret, err := m.store.Secret(ctx, m.credential.Secret)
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
