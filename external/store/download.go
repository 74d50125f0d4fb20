package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// maxResumes is how often in a row a download may break without getting further.
const maxResumes = 3

// Open returns a range of an object. It resumes a broken download, and fails if the object has changed.
func (s *Store) Open(ctx context.Context, o Object, offset, length int64) io.ReadCloser {
	return &download{ctx: ctx, store: s, object: o, at: offset, end: min(offset+length, o.Size)}
}

type download struct {
	ctx     context.Context
	store   *Store
	object  Object
	at, end int64
	body    io.ReadCloser
}

func (d *download) Read(p []byte) (int, error) {
	for breaks := 0; d.at < d.end; breaks++ {
		if d.body == nil {
			if err := d.request(); err != nil {
				return 0, err
			}
		}
		body := d.body
		stalled := time.AfterFunc(silence, func() { _ = body.Close() })
		n, err := body.Read(p[:min(int64(len(p)), d.end-d.at)])
		stalled.Stop()
		if d.at += int64(n); err != nil {
			_ = d.Close()
		}
		switch {
		case n > 0 || err == nil:
			return n, nil
		case errors.Is(err, io.EOF):
			err = errors.New("it is shorter than its listing said")
			fallthrough
		case breaks == maxResumes:
			return 0, d.store.failure(d.ctx, "read", d.object.Path, err)
		}
	}
	return 0, io.EOF
}

func (d *download) request() error {
	in := &s3.GetObjectInput{Range: aws.String(fmt.Sprintf("bytes=%d-%d", d.at, d.end-1))}
	if in.Bucket, in.Key = split(d.object.Path); d.object.ETag != "" {
		in.IfMatch = &d.object.ETag
	}
	out, err := d.store.client.GetObject(d.ctx, in)
	err = d.store.failure(d.ctx, "read", d.object.Path, err)
	switch {
	case HasStatus(err, http.StatusNotFound), HasStatus(err, http.StatusPreconditionFailed):
		return fmt.Errorf("s3://%s was replaced or deleted while it was being read; run the statement again", d.object.Path)
	case err != nil:
		return err
	case out.ContentRange == nil && d.at > 0: // OSS answers a range past the end with the whole object
		_ = out.Body.Close()
		return fmt.Errorf("cannot read s3://%s: the store ignored the range", d.object.Path)
	}
	d.body = out.Body
	return nil
}

func (d *download) Close() error {
	if d.body != nil {
		_ = d.body.Close() // nothing of a read can be lost
		d.body = nil
	}
	return nil
}
