// Package s3 is the replica.Target in a bucket of Amazon S3, or of a service that is compatible with it.
//
// The service must honour "If-None-Match: *" on a PUT, and list an object as soon as it has been stored.
package s3

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5" //nolint:gosec // S3 takes it as a checksum
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/replica"
)

const (
	defaultEndpoint = "https://s3.amazonaws.com"
	// tries is for each request. A Replicator goes on trying by itself, and shows the error meanwhile.
	tries = 3
	// maxObject is far more than brock writes. It keeps a wrong length from taking all the memory.
	maxObject = 256 << 20
)

// Options says where the bucket is, and who may use it. It needs Bucket and the two keys.
//
// Credentials come only from here. Package s3 reads no file for them, and asks no metadata service.
type Options struct {
	// Bucket must exist. Prefix is the replica's folder in it, and lets stores share a bucket.
	Bucket, Prefix string
	// Endpoint is a URL such as https://minio.example.com:9000. It defaults to Amazon's.
	Endpoint string
	// Region is asked of the service if it is empty.
	Region string

	AccessKeyID, SecretAccessKey, SessionToken string

	// Transport may be set for a private certificate authority or a proxy.
	Transport http.RoundTripper
}

// WithEnv fills in the fields that are empty from AWS_ENDPOINT_URL_S3 or AWS_ENDPOINT_URL, and from AWS_REGION or AWS_DEFAULT_REGION.
// If no credential is set, it takes AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN.
func (o Options) WithEnv() Options {
	o.Endpoint = cmp.Or(o.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))
	o.Region = cmp.Or(o.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
	if cmp.Or(o.AccessKeyID, o.SecretAccessKey, o.SessionToken) == "" {
		o.AccessKeyID, o.SecretAccessKey = os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY")
		o.SessionToken = os.Getenv("AWS_SESSION_TOKEN")
	}
	return o
}

// New checks the options, and sends no request.
func New(opts Options) (replica.Target, error) {
	if err := s3utils.CheckValidBucketName(opts.Bucket); err != nil {
		return nil, fault.New(fault.ErrInvalid, "the bucket %q: %w", opts.Bucket, err)
	}
	if opts.AccessKeyID == "" || opts.SecretAccessKey == "" {
		return nil, fault.New(fault.ErrInvalid, "the bucket %s needs an access key and its secret, as in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", opts.Bucket)
	}
	// The error does not quote the endpoint, which may have a password in it.
	endpoint, err := url.Parse(cmp.Or(opts.Endpoint, defaultEndpoint))
	if err != nil || endpoint.Scheme != "https" && endpoint.Scheme != "http" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, fault.New(fault.ErrInvalid, "the endpoint must be like https://host or http://host:9000, with no user and no path")
	}
	client, err := minio.NewCore(endpoint.Host, &minio.Options{
		Creds:      credentials.NewStaticV4(opts.AccessKeyID, opts.SecretAccessKey, opts.SessionToken),
		Secure:     endpoint.Scheme == "https",
		Region:     opts.Region,
		Transport:  opts.Transport,
		MaxRetries: tries,
	})
	if err != nil {
		return nil, fault.New(fault.ErrInvalid, "the endpoint: %w", err)
	}
	return &bucket{client: client, name: opts.Bucket, prefix: strings.Trim(path.Clean("/"+opts.Prefix), "/")}, nil
}

type bucket struct {
	client       *minio.Core
	name, prefix string
}

func (b *bucket) String() string { return "s3://" + path.Join(b.name, b.prefix) }

func (b *bucket) key(name string) string { return path.Join(b.prefix, name) }

func (b *bucket) Create(ctx context.Context, name string, data []byte) error {
	// The checksum is signed, and is much cheaper than signing the body.
	sum := md5.Sum(data) //nolint:gosec // as above
	opts := minio.PutObjectOptions{DisableContentSha256: true}
	opts.SetMatchETagExcept("*")
	body := &borrowed{data: bytes.NewReader(data)}
	defer body.giveBack()
	_, err := b.client.PutObject(ctx, b.name, b.key(name), body, int64(len(data)), base64.StdEncoding.EncodeToString(sum[:]), "", opts)
	if minio.ToErrorResponse(err).StatusCode == http.StatusPreconditionFailed {
		return fs.ErrExist
	}
	return err
}

func (b *bucket) Read(ctx context.Context, name string) ([]byte, error) {
	body, info, _, err := b.client.GetObject(ctx, b.name, b.key(name), minio.GetObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil, fs.ErrNotExist
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }() // only read
	if info.Size < 0 || info.Size > maxObject {
		return nil, fmt.Errorf("the object claims to have %d bytes", info.Size)
	}
	data := make([]byte, info.Size)
	if _, err := io.ReadFull(body, data); err != nil {
		return nil, fmt.Errorf("the download has ended early: %s", err.Error())
	}
	return data, nil
}

func (b *bucket) List(ctx context.Context, folder, after string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		opts := minio.ListObjectsOptions{Prefix: b.key(folder) + "/", Recursive: true}
		if after != "" {
			opts.StartAfter = opts.Prefix + after
		}
		for object := range b.client.ListObjectsIter(ctx, b.name, opts) {
			if !yield(strings.TrimPrefix(object.Key, opts.Prefix), object.Err) || object.Err != nil {
				return
			}
		}
		// The listing just ends with its context, and must not pass for whole.
		if err := ctx.Err(); err != nil {
			yield("", err)
		}
	}
}

func (b *bucket) Delete(ctx context.Context, name string) error {
	return b.client.RemoveObject(ctx, b.name, b.key(name), minio.RemoveObjectOptions{})
}
