package credentials

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"sluice/config"
	"sluice/external/tunnel"
)

const (
	probeTimeout = 5 * time.Second
	// acceptanceLimit is how long a store may take to learn of a new key.
	acceptanceLimit = 20 * time.Second
)

// Probe tries a credential against its service, changes nothing there, and says what it did.
func (s *Store) Probe(ctx context.Context, c *config.Credential) (string, error) {
	if c.Secret == nil {
		return "has no secret to try", nil
	}
	secret, err := s.Secret(ctx, c.Secret)
	if err != nil {
		return "", err
	}
	var done string
	switch c.Type {
	case config.Kafka:
		done, err = "logged in to a broker", probeKafka(ctx, c, secret)
	case config.S3:
		targets := grantedTargets(c)
		done, err = fmt.Sprintf("listed %d granted locations", len(targets)), probeStore(ctx, c, secret, targets)
	case config.MaxCompute:
		// A pattern of projects gives nothing to ask about.
		targets := slices.DeleteFunc(grantedTargets(c), func(target string) bool { return !tableName.MatchString(strings.Split(target, ".")[0]) })
		done, err = fmt.Sprintf("asked the Tunnel about %d granted projects and tables", len(targets)), s.probeTunnel(ctx, c, targets)
	}
	if err != nil {
		return "", NewRedactor(secret.Sensitive()).Error(err)
	}
	return done, nil
}

func grantedTargets(c *config.Credential) []string {
	var targets []string
	for _, grant := range c.Grants {
		targets = slices.Concat(targets, grant.Read, grant.Write)
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}

func probeStore(ctx context.Context, c *config.Credential, secret Secret, targets []string) error {
	keys, err := secret.Keys()
	if err != nil {
		return err
	}
	transport, err := c.Transport()
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	client := s3.New(s3.Options{
		HTTPClient:   &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		BaseEndpoint: &c.Endpoint, Region: cmp.Or(c.Region, "us-east-1"), RetryMaxAttempts: 1,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: keys.ID, SecretAccessKey: keys.Secret, SessionToken: keys.Token}, nil
		}),
	})
	for _, target := range targets {
		bucket, prefix, _ := strings.Cut(target, "/")
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		_, err := client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: &bucket, Prefix: &prefix, MaxKeys: aws.Int32(1)},
			func(o *s3.Options) { o.UsePathStyle = !Place{c.Endpoint, target}.Virtual() })
		cancel()
		if err != nil {
			return fmt.Errorf("listing %s: %w", target, err)
		}
	}
	return nil
}

// probeTunnel asks for a download of each granted table, and reads none. For a pattern it asks
// for a table that is not there, and takes that answer to mean that the keys are good.
func (s *Store) probeTunnel(ctx context.Context, c *config.Credential, targets []string) error {
	m, err := s.MaxCompute(c)
	if err != nil {
		return err
	}
	defer m.Close()
	probe := func(t tunnel.Table) error {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		client := m.At(c.Endpoint)
		if service := cmp.Or(c.ServiceEndpoint, c.Endpoint); service != c.Endpoint || strings.HasSuffix(service, servicePath) {
			if client, err = m.Route(ctx, service, t.Project); err != nil {
				return err
			}
		}
		_, err := client.Download(ctx, t, nil)
		return err
	}
	for _, target := range targets {
		project, name, _ := strings.Cut(target, ".")
		isPattern := !tableName.MatchString(name)
		if isPattern {
			name = "sluice_check"
		}
		err := probe(tunnel.Table{Project: project, Name: name})
		if err != nil && !tunnel.HasCode(err, "MissingPartitionSpec") && (!isPattern || !tunnel.HasCode(err, "NoSuchTable")) {
			return err
		}
	}
	return nil
}

func probeKafka(ctx context.Context, c *config.Credential, secret Secret) error {
	account, err := secret.Account()
	if err != nil {
		return err
	}
	mechanism := plain.Auth{User: account.Username, Pass: account.Password}.AsMechanism()
	switch auth := (scram.Auth{User: account.Username, Pass: account.Password}); c.Mechanism {
	case "SCRAM-SHA-256":
		mechanism = auth.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		mechanism = auth.AsSha512Mechanism()
	}
	options := []kgo.Opt{kgo.SeedBrokers(c.Brokers...), kgo.SASL(mechanism)}
	if c.SecurityProtocol == "sasl_ssl" {
		options = append(options, kgo.DialTLSConfig(&tls.Config{MinVersion: tls.VersionTLS12}))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		return fmt.Errorf("logging in to %s as %s: %w", strings.Join(c.Brokers, ", "), account.Username, err)
	}
	return nil
}

// awaitAcceptance holds back a key that Vault has just issued until its store
// knows it, which on AWS takes some seconds. Waiting here, and not retrying
// statements, means that no write can be applied twice.
func (s *Store) awaitAcceptance(ctx context.Context, ref config.Secret, r *reading) {
	ctx, cancel := context.WithTimeout(ctx, acceptanceLimit)
	defer cancel()
	for _, c := range s.config.Load().Credentials {
		if c.Type != config.S3 || len(c.Grants) == 0 {
			continue
		}
		secret, uses := r.Secret, c.Secret.Whole != nil && *c.Secret.Whole == ref
		if c.Secret.Whole == nil {
			secret.values = map[string]string{}
			for name, field := range c.Secret.Fields {
				if field.Source == ref.Source && field.Path == ref.Path {
					secret.values[name], uses = r.values[field.Field], true
				}
			}
		}
		for uses && ctx.Err() == nil {
			refusal, ok := errors.AsType[smithy.APIError](probeStore(ctx, c, secret, grantedTargets(c)[:1]))
			if !ok || !strings.HasPrefix(refusal.ErrorCode(), "InvalidAccessKeyId") {
				break
			}
			time.Sleep(retryDelay / 4)
		}
	}
}
