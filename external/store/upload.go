package store

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/errgroup"
)

const (
	// firstPartSize doubles every partsPerSize parts, so that 10,000 of them hold the largest object.
	firstPartSize = 8 << 20
	partsPerSize  = 1000
	parallelParts = 3
	// copySize is the most that one call copies. OSS allows 1 GB.
	copySize = 1 << 30
)

// asBytes gives an upload the content type that ClickHouse gives its own. With the SDK's, SeaweedFS
// looks inside each part and compresses text, which takes longer than the rest of an export.
var asBytes = s3.WithAPIOptions(smithyhttp.SetHeaderValue("Content-Type", "binary/octet-stream"))

// A multipart is an upload of several parts. No one sees its object before it is complete.
type multipart struct {
	store *Store
	path  string
	id    *string
	calls *errgroup.Group
	ctx   context.Context
	count int32

	mu    sync.Mutex
	parts []types.CompletedPart
}

func (s *Store) startMultipart(ctx context.Context, path string) (*multipart, error) {
	bucket, key := split(path)
	out, err := s.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: bucket, Key: key}, asBytes)
	if err != nil {
		return nil, s.failure(ctx, "write", path, err)
	}
	m := &multipart{store: s, path: path, id: out.UploadId}
	m.calls, m.ctx = errgroup.WithContext(ctx)
	m.calls.SetLimit(parallelParts)
	return m, nil
}

// add sends the next part in the background. send returns its ETag.
func (m *multipart) add(send func(ctx context.Context, number *int32) (*string, error)) error {
	m.count++
	number := aws.Int32(m.count)
	m.calls.Go(func() error {
		tag, err := send(m.ctx, number)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.parts = append(m.parts, types.CompletedPart{ETag: tag, PartNumber: number})
		return m.store.failure(m.ctx, "write", m.path, err)
	})
	return context.Cause(m.ctx)
}

func (m *multipart) complete(ctx context.Context) error {
	if err := m.calls.Wait(); err != nil {
		return err
	}
	slices.SortFunc(m.parts, func(a, b types.CompletedPart) int { return cmp.Compare(*a.PartNumber, *b.PartNumber) })
	bucket, key := split(m.path)
	_, err := m.store.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{Bucket: bucket, Key: key, UploadId: m.id,
		MultipartUpload: &types.CompletedMultipartUpload{Parts: m.parts}})
	return m.store.failure(ctx, "write", m.path, err)
}

// An Upload writes one object, which appears whole when it is closed.
// To give up, end its context and call AbortUploads.
type Upload struct {
	ctx   context.Context
	store *Store
	path  string
	parts *multipart
	buf   []byte
	spare chan []byte
}

// Create starts an upload. It makes no call before it has a part.
func (s *Store) Create(ctx context.Context, path string) *Upload {
	return &Upload{ctx: ctx, store: s, path: path, spare: make(chan []byte, parallelParts+1)}
}

func (u *Upload) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		size := firstPartSize
		if u.parts != nil {
			size <<= u.parts.count / partsPerSize
		}
		if len(u.buf) == size {
			if err := u.sendPart(); err != nil {
				return 0, err
			}
			continue
		}
		n := min(len(rest), size-len(u.buf))
		if len(u.buf)+n > size/8 { // only a small object grows by steps
			u.buf = slices.Grow(u.buf, size-len(u.buf))
		}
		u.buf, rest = append(u.buf, rest[:n]...), rest[n:]
	}
	return len(p), nil
}

func (u *Upload) sendPart() (err error) {
	if u.parts == nil {
		if u.parts, err = u.store.startMultipart(u.ctx, u.path); err != nil {
			return err
		}
	}
	part := u.buf
	err = u.parts.add(func(ctx context.Context, number *int32) (*string, error) {
		bucket, key := split(u.path)
		out, err := u.store.client.UploadPart(ctx, &s3.UploadPartInput{Bucket: bucket, Key: key, UploadId: u.parts.id, PartNumber: number, Body: bytes.NewReader(part)}, asBytes)
		if err != nil {
			return nil, err
		}
		u.spare <- part[:0]
		return out.ETag, nil
	})
	select {
	case u.buf = <-u.spare:
	default:
		u.buf = nil
	}
	return err
}

// Close completes the object.
func (u *Upload) Close() error {
	if u.parts != nil {
		return cmp.Or(u.sendPart(), u.parts.complete(u.ctx))
	}
	bucket, key := split(u.path)
	_, err := u.store.client.PutObject(u.ctx, &s3.PutObjectInput{Bucket: bucket, Key: key, Body: bytes.NewReader(u.buf)}, asBytes)
	return u.store.failure(u.ctx, "write", u.path, err)
}

// Copy has the store give an object another name too, in one visible step.
func (s *Store) Copy(ctx context.Context, from Object, to string) error {
	bucket, key := split(to)
	source := aws.String(strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(from.Path)))
	if from.Size <= copySize {
		_, err := s.client.CopyObject(ctx, &s3.CopyObjectInput{Bucket: bucket, Key: key, CopySource: source})
		return s.failure(ctx, "write", to, err)
	}
	m, err := s.startMultipart(ctx, to)
	for at := int64(0); at < from.Size && err == nil; at += copySize {
		span := fmt.Sprintf("bytes=%d-%d", at, min(at+copySize, from.Size)-1)
		err = m.add(func(ctx context.Context, number *int32) (*string, error) {
			out, err := s.client.UploadPartCopy(ctx, &s3.UploadPartCopyInput{Bucket: bucket, Key: key, UploadId: m.id, PartNumber: number, CopySource: source, CopySourceRange: &span})
			if err != nil {
				return nil, err
			}
			return out.CopyPartResult.ETag, nil
		})
	}
	if err != nil {
		return err
	}
	return m.complete(ctx)
}

// AbortUploads gives up the unfinished uploads under a prefix whose paths match.
// Keys that may not list them leave that to the bucket's lifecycle rules.
func (s *Store) AbortUploads(ctx context.Context, prefix string, matches func(path string) bool) error {
	bucket, key := split(prefix)
	pages := s3.NewListMultipartUploadsPaginator(s.client, &s3.ListMultipartUploadsInput{Bucket: bucket, Prefix: key})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err = s.failure(ctx, "list the uploads to", prefix, err); HasStatus(err, http.StatusForbidden) {
			return nil
		} else if err != nil {
			return err
		}
		err = Each(ctx, page.Uploads, func(ctx context.Context, upload types.MultipartUpload) error {
			path := *bucket + "/" + aws.ToString(upload.Key)
			if !matches(path) {
				return nil
			}
			_, err := s.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: bucket, Key: upload.Key, UploadId: upload.UploadId})
			if err = s.failure(ctx, "abort the upload of", path, err); HasStatus(err, http.StatusNotFound) {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
