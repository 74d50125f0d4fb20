package config

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// grantShapes says what a grant may name, for each type of credential.
var grantShapes = map[string]struct {
	pattern *regexp.Regexp
	example string
}{
	S3:         {regexp.MustCompile(`^[A-Za-z0-9][\w.-]+(/[^*?{}\\]*)?$`), "bucket/prefix/, with no scheme or wildcard"},
	Kafka:      {regexp.MustCompile(`^[\w.*-]+$`), "a topic, in which * matches anything"},
	MaxCompute: {regexp.MustCompile(`^[\w.*-]+$`), "project.table, in which * matches anything"},
}

func (v *validator) credential(place string, c *Credential) {
	if !v.oneOf(place+".type", &c.Type, S3, Kafka, MaxCompute) {
		return
	}
	v.onlyFor(place, Kafka, c.Type, map[string]bool{
		"brokers": c.Brokers != nil, "security_protocol": c.SecurityProtocol != "", "mechanism": c.Mechanism != ""})
	v.require(place+".secret", c.Secret != nil || c.Type == S3 && c.Grants == nil)
	v.onlyFor(place, MaxCompute, c.Type, map[string]bool{"service_endpoint": c.ServiceEndpoint != ""})
	if c.Type == Kafka {
		v.kafka(place, c)
	} else {
		v.service(place, c)
		v.fields(place+".secret", c.Secret, []string{"access_key", "secret_key"}, "session_token", "security_token")
	}
	for i, grant := range c.Grants {
		v.grant(fmt.Sprintf("%s.grants.%d", place, i), c.Type, grant)
	}
}

func (v *validator) kafka(place string, c *Credential) {
	v.require(place+".brokers", len(c.Brokers) > 0)
	for _, broker := range c.Brokers {
		v.address(place+".brokers", broker)
	}
	for key, value := range map[string]string{"endpoint": c.Endpoint, "proxy": c.Proxy, "ca": c.CA} {
		if value != "" {
			v.add(place+"."+key, "is not for Kafka, which has brokers")
		}
	}
	c.SecurityProtocol, c.Mechanism = cmp.Or(c.SecurityProtocol, "sasl_ssl"), cmp.Or(c.Mechanism, "PLAIN")
	v.oneOf(place+".security_protocol", &c.SecurityProtocol, "sasl_ssl", "sasl_plaintext")
	v.oneOf(place+".mechanism", &c.Mechanism, "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
	v.fields(place+".secret", c.Secret, []string{"username", "password"})
}

// service checks the way to a service that speaks HTTP.
func (v *validator) service(place string, c *Credential) {
	if path := v.endpoint(place+".endpoint", &c.Endpoint); path != "" && c.Type == S3 {
		v.add(place+".endpoint", "must have no path; buckets and prefixes belong in grants")
	}
	if c.ServiceEndpoint != "" {
		v.endpoint(place+".service_endpoint", &c.ServiceEndpoint)
	}
	if u, err := url.Parse(c.Proxy); c.Proxy != "" && (err != nil || u.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5"}, u.Scheme)) {
		v.add(place+".proxy", "must be a URL such as http://proxy.example.com:3128")
	}
	v.resolve(&c.CA)
}

func (v *validator) endpoint(place string, endpoint *string) (path string) {
	*endpoint = strings.TrimRight(*endpoint, "/")
	u, err := url.Parse(*endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" {
		v.add(place, "must be a URL such as https://s3.eu-west-1.amazonaws.com")
		return ""
	}
	return u.Path
}

func (v *validator) grant(place, kind string, grant Grant) {
	v.require(place+".to", len(grant.To) > 0)
	for _, name := range grant.To {
		v.known(place+".to", "user or role", name, v.principals)
	}
	v.onlyFor(place, Kafka, kind, map[string]bool{"groups": grant.Groups != nil})
	targets := slices.Concat(grant.Read, grant.Write)
	if len(targets) == 0 {
		v.add(place, "needs read or write")
	}
	for _, target := range targets {
		if shape := grantShapes[kind]; !shape.pattern.MatchString(target) || slices.Contains(strings.Split(target, "/"), "..") {
			v.add(place, fmt.Sprintf("cannot grant %q; write %s", target, shape.example))
		}
	}
}
