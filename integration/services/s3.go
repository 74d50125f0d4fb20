package services

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// A Key opens the object store.
type Key struct {
	ID     string `json:"accessKey"`
	Secret string `json:"secretKey"`
}

// Fields returns the key as Sluice expects to find it in Vault.
func (k Key) Fields() map[string]string {
	return map[string]string{"access_key": k.ID, "secret_key": k.Secret}
}

// RootKey always opens the store. The tests' own reads and writes use it.
var RootKey = Key{"ROOTKEY", "root-Ds29fYu3"}

// Bucket is the bucket that every store starts with.
const Bucket = "test"

// S3 is a running SeaweedFS, which checks signatures.
type S3 struct {
	*Process
	URL         string
	dir, master string
}

// StartS3 starts the store with its data under dir. It accepts the given keys.
func (p *Programs) StartS3(dir string, keys ...Key) (*S3, error) {
	address := FreeAddress()
	s := &S3{URL: "http://" + address, dir: dir, master: FreeAddress()}
	if err := s.writeKeys(keys); err != nil {
		return nil, err
	}
	cmd := exec.Command(p.Weed, "server", "-dir="+dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.port="+Port(address),
		"-s3.config="+filepath.Join(dir, "keys.json"), "-s3.port.iceberg=0", "-master.port="+Port(s.master),
		"-volume.port="+Port(FreeAddress()), "-filer.port="+Port(FreeAddress()), "-master.telemetry=false",
		// This is the usual port. Unless it is named, its parts connect to the master twice, and a race between the two can leave it spinning.
		fmt.Sprint("-master.port.grpc=", netip.MustParseAddrPort(s.master).Port()+10000), "-volume.max=0", "-master.volumeSizeLimitMB=1024")
	var err error
	s.Process, err = Start(cmd, dir, func() error {
		// A second creation fails, so the write alone tells whether the store is up.
		_, _ = s.client(RootKey).CreateBucket(context.Background(), &s3.CreateBucketInput{Bucket: aws.String(Bucket)})
		return s.Put("ready", "yes")
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Accept makes the store take a key of letters and digits, and returns once it does.
func (s *S3) Accept(key Key) error { return s.configure(key, true) }

// Revoke undoes Accept.
func (s *S3) Revoke(key Key) error { return s.configure(key, false) }

func (s *S3) configure(key Key, accept bool) error {
	change := "-delete"
	if accept {
		change = "-actions=Admin,Read,Write,List -access_key=" + key.ID + " -secret_key=" + key.Secret
	}
	shell := exec.Command(s.cmd.Path, "shell", "-master="+s.master)
	shell.Dir, shell.Stdin = s.dir, strings.NewReader("s3.configure -apply -user="+key.ID+" "+change+"\n")
	if err := run(shell); err != nil {
		return err
	}
	for range 200 {
		if _, err := s.client(key).HeadBucket(context.Background(), &s3.HeadBucketInput{Bucket: aws.String(Bucket)}); (err == nil) == accept {
			return nil
		}
		time.Sleep(50 * time.Millisecond)
	}
	return errors.New("the store did not take the change of keys")
}

func (s *S3) writeKeys(keys []Key) error {
	type identity struct {
		Name    string   `json:"name"`
		Keys    []Key    `json:"credentials"`
		Actions []string `json:"actions"`
	}
	text, err := json.Marshal(map[string][]identity{"identities": {
		{"all", append([]Key{RootKey}, keys...), []string{"Admin", "Read", "Write", "List", "Tagging"}},
	}})
	if err != nil {
		return err
	}
	return WriteFiles(s.dir, map[string]string{"keys.json": string(text)})
}

func (s *S3) client(key Key) *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: &s.URL, Region: "us-east-1", UsePathStyle: true, RetryMaxAttempts: 1,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: key.ID, SecretAccessKey: key.Secret}, nil
		}),
	})
}

// Put writes an object into Bucket.
func (s *S3) Put(name, text string) error {
	_, err := s.client(RootKey).PutObject(context.Background(),
		&s3.PutObjectInput{Bucket: aws.String(Bucket), Key: &name, Body: strings.NewReader(text)})
	return err
}

// List returns the names in Bucket that start with a prefix, and those of its unfinished uploads.
func (s *S3) List(prefix string) (names []string, err error) {
	ctx, client := context.Background(), s.client(RootKey)
	for pages := s3.NewListObjectsV2Paginator(client, &s3.ListObjectsV2Input{Bucket: aws.String(Bucket), Prefix: &prefix}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, object := range page.Contents {
			names = append(names, *object.Key)
		}
	}
	uploads, err := client.ListMultipartUploads(ctx, &s3.ListMultipartUploadsInput{Bucket: aws.String(Bucket), Prefix: &prefix})
	if err != nil {
		return nil, err
	}
	for _, upload := range uploads.Uploads {
		names = append(names, *upload.Key+" (unfinished)")
	}
	return names, nil
}

// Get reads an object from Bucket.
func (s *S3) Get(name string) (string, error) {
	object, err := s.client(RootKey).GetObject(context.Background(), &s3.GetObjectInput{Bucket: aws.String(Bucket), Key: &name})
	if err != nil {
		return "", err
	}
	defer object.Body.Close()
	text, err := io.ReadAll(object.Body)
	return string(text), err
}
