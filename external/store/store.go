// Package store is Sluice's client of object storage. It uses only what AWS S3 and Alibaba OSS both document.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/errgroup"

	"sluice/config"
	"sluice/credentials"
)

const (
	// parallelCalls is how many small calls run at once.
	parallelCalls = 16
	// silence is how long the store may take to start an answer, or go without sending more of one.
	silence = 2 * time.Minute
)

// NewHTTPClient returns the connections to a credential's store. It follows no
// redirect and no proxy of the environment: keys go only where the configuration says.
func NewHTTPClient(c *config.Credential) (*http.Client, error) {
	transport, err := c.Transport()
	if err != nil {
		return nil, err
	}
	transport.ResponseHeaderTimeout, transport.MaxIdleConnsPerHost, transport.DisableCompression = silence, 2*parallelCalls, true
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}, nil
}

// A Store is one bucket's endpoint, with keys. Paths are bucket/key.
type Store struct {
	client *s3.Client
	secret func(context.Context) (credentials.Secret, error)
}

// New returns the store of a place. It asks for the secret at each call, so a transfer outlives a rotation.
func New(place credentials.Place, region string, connections *http.Client, secret func(context.Context) (credentials.Secret, error)) *Store {
	return &Store{secret: secret, client: s3.New(s3.Options{
		BaseEndpoint: &place.Endpoint, Region: cmp.Or(region, "us-east-1"), UsePathStyle: !place.Virtual(), HTTPClient: connections,
		// OSS and others reject the checksums that the SDK would add.
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired, ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
		ContinueHeaderThresholdBytes: -1,
		Credentials: aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
			s, err := secret(ctx)
			keys, incomplete := s.Keys()
			return aws.Credentials{AccessKeyID: keys.ID, SecretAccessKey: keys.Secret, SessionToken: keys.Token}, cmp.Or(err, incomplete)
		}),
	})}
}

// An Error is a call that failed. It holds no part of a key.
type Error struct {
	// Status is that of the store's answer, or zero if there was none.
	Status  int
	message string
}

func (e *Error) Error() string { return e.message }

// HasStatus reports whether err is the store's answer with that status.
func HasStatus(err error, status int) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Status == status
}

func (s *Store) failure(ctx context.Context, doing, path string, err error) error {
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	e, reason := &Error{}, err
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		e.Status, reason = response.HTTPStatusCode(), response.Err
	}
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		reason = errors.New(strings.TrimSuffix("the store answered "+answer.ErrorCode()+": "+answer.ErrorMessage(), ": "))
	}
	secret, _ := s.secret(ctx)
	e.message = fmt.Sprintf("cannot %s s3://%s: %v", doing, path, credentials.NewRedactor(secret.Sensitive()).Error(reason))
	return e
}

func split(path string) (bucket, key *string) {
	b, k, _ := strings.Cut(path, "/")
	return &b, &k
}

// An Object is one version of a name.
type Object struct {
	Path, ETag string
	Size       int64
	Modified   time.Time
}

// List returns the objects under a prefix, in order of name.
func (s *Store) List(ctx context.Context, prefix string) ([]Object, error) {
	var all []Object
	bucket, key := split(prefix)
	pages := s3.NewListObjectsV2Paginator(s.client, &s3.ListObjectsV2Input{Bucket: bucket, Prefix: key})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err == nil && aws.ToBool(page.IsTruncated) && !pages.HasMorePages() {
			err = errors.New("the store cut the listing short and gave no way to go on; it must support ListObjectsV2")
		}
		if err != nil {
			return nil, s.failure(ctx, "list", prefix, err)
		}
		for _, o := range page.Contents {
			all = append(all, Object{*bucket + "/" + aws.ToString(o.Key), aws.ToString(o.ETag), aws.ToInt64(o.Size), aws.ToTime(o.LastModified)})
		}
	}
	return all, nil
}

// Check fails unless the keys may list a prefix.
func (s *Store) Check(ctx context.Context, prefix string) error {
	bucket, key := split(prefix)
	_, err := s.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: bucket, Prefix: key, MaxKeys: aws.Int32(1)})
	return s.failure(ctx, "list", prefix, err)
}

// Find returns the object of a name, or nothing if there is none.
func (s *Store) Find(ctx context.Context, path string) ([]Object, error) {
	bucket, key := split(path)
	head, err := s.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: bucket, Key: key})
	if err = s.failure(ctx, "look up", path, err); HasStatus(err, http.StatusNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return []Object{{path, aws.ToString(head.ETag), aws.ToInt64(head.ContentLength), aws.ToTime(head.LastModified)}}, nil
}

// Delete removes objects, and takes one that is gone already for removed. It deletes
// each by itself, because the call for many needs a checksum on which stores disagree.
func (s *Store) Delete(ctx context.Context, paths []string) error {
	return Each(ctx, paths, func(ctx context.Context, path string) error {
		bucket, key := split(path)
		_, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: key})
		if err = s.failure(ctx, "delete", path, err); HasStatus(err, http.StatusNotFound) {
			return nil
		}
		return err
	})
}

// Each makes a call for each item, several at once, up to the first failure.
func Each[T any](ctx context.Context, items []T, call func(context.Context, T) error) error {
	calls, running := errgroup.WithContext(ctx)
	calls.SetLimit(parallelCalls)
	for _, item := range items {
		if running.Err() != nil {
			break
		}
		calls.Go(func() error { return call(running, item) })
	}
	return cmp.Or(calls.Wait(), context.Cause(ctx))
}
