package seaweed_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/replica"
	"github.com/brock/brock/replica/s3"
)

const (
	accessKey, secretKey = "brock", "a secret for this test"
	bucket, region       = "replicas", "us-east-1"
	identities           = `{"identities":[{"name":"brock","credentials":[{"accessKey":%q,"secretKey":%q}],"actions":["Admin","Read","Write","List"]}]}`
)

// freePorts holds them all open until it has enough, so that no two are the same.
func freePorts(t *testing.T, count int) (ports []string) {
	t.Helper()
	for range count {
		listener := testkit.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
		defer func() { testkit.Check(t, listener.Close()) }()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

// startSeaweed returns the options for a bucket of a new server.
func startSeaweed(t *testing.T) s3.Options {
	t.Helper()
	program := os.Getenv("BROCK_WEED")
	if program == "" {
		t.Skip("BROCK_WEED must name SeaweedFS's program; .ci/run installs it")
	}
	dir := t.TempDir()
	config := filepath.Join(dir, "s3.json")
	testkit.Check(t, os.WriteFile(config, fmt.Appendf(nil, identities, accessKey, secretKey), 0o600))
	args := []string{
		"server", "-s3", "-dir=" + dir, "-s3.config=" + config, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1",
		"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0", "-s3.port.iceberg=0",
		"-filer.localSocket=" + filepath.Join(dir, "filer.sock"), "-s3.localSocket=" + filepath.Join(dir, "s3.sock"),
	}
	ports := freePorts(t, 8)
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, "-"+part+".port="+ports[2*i], "-"+part+".port.grpc="+ports[2*i+1])
	}
	var output bytes.Buffer
	server := exec.CommandContext(t.Context(), program, args...)
	server.Dir, server.Env = dir, []string{"HOME=" + dir}
	server.Stdout, server.Stderr = &output, &output
	testkit.Check(t, server.Start())
	t.Cleanup(func() {
		_ = server.Wait() // the end of the test has killed it
		if t.Failed() {
			t.Logf("the server's last words:\n%s", output.Bytes()[max(output.Len()-4000, 0):])
		}
	})

	address := "127.0.0.1:" + ports[0]
	client := testkit.Must(minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: region}))
	// Nothing announces that the server is ready.
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		err := client.MakeBucket(t.Context(), bucket, minio.MakeBucketOptions{})
		if err == nil {
			break
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
	return s3.Options{Bucket: bucket, Endpoint: "http://" + address, AccessKeyID: accessKey, SecretAccessKey: secretKey}
}

func TestOnSeaweed(t *testing.T) {
	opts := startSeaweed(t)
	under := func(prefix string) replica.Target {
		opts := opts
		opts.Prefix = prefix
		return testkit.Must(s3.New(opts))
	}
	t.Run("a lost disk", func(t *testing.T) { testLostDisk(t, under("stores/orders")) })
	t.Run("one of many creates wins", func(t *testing.T) { testRacingCreates(t, under("race")) })
	t.Run("listing and deleting", func(t *testing.T) { testListing(t, under("stores")) })
	t.Run("mistakes are not an empty replica", func(t *testing.T) {
		wrongKey, noBucket := opts, opts
		wrongKey.SecretAccessKey, noBucket.Bucket = "wrong", "absent"
		for cause, opts := range map[string]s3.Options{"signature": wrongKey, "bucket does not exist": noBucket} {
			_, err := replica.Restore(t.Context(), testkit.Must(s3.New(opts)), t.TempDir(), replica.RestoreOptions{IfMissing: true})
			if !bytes.Contains(fmt.Append(nil, err), []byte(cause)) {
				t.Errorf("got %v, want an error about the %s", err, cause)
			}
		}
	})
}

func testLostDisk(t *testing.T, target replica.Target) {
	t.Helper()
	keys := testkit.Keys(1)
	start := func() (*testkit.Store, *replica.Replicator, <-chan error) {
		s := &testkit.Store{TB: t, Ctx: t.Context(), Path: t.TempDir(), Opts: brock.Options{Keys: keys, Logger: slog.New(slog.DiscardHandler)}}
		testkit.Must(replica.Restore(s.Ctx, target, s.Path, replica.RestoreOptions{Keys: keys, IfMissing: true}))
		s.Open()
		r := testkit.Must(replica.New(s.Ctx, s.Log, replica.Config{To: target}))
		ended := make(chan error, 1)
		go func() { ended <- r.Run(s.Ctx) }()
		return s, r, ended
	}
	old, first, firstEnded := start()
	old.CompactedPages(time.Hour)
	testkit.Check(t, first.Sync(old.Ctx))
	var want []string
	for i := range 12 {
		want = append(want, string(bytes.Repeat([]byte{byte('a' + i)}, 1<<20)))
		old.Publish("orders", want[i])
	}
	old.Play("pages", "a=1 a=2 C reap")
	testkit.Check(t, first.Sync(old.Ctx))

	next, second, secondEnded := start()
	testkit.WantEqual(t, "the orders are the same", slices.Equal(testkit.PayloadsOf(next.RecordsOf("orders")), want), true)
	next.WantCompacted("pages", "a=2")
	old.Publish("orders", "never")
	testkit.WantError(t, first.Sync(old.Ctx), replica.ErrFenced)
	testkit.WantError(t, <-firstEnded, replica.ErrFenced)
	testkit.Check(t, second.Sync(next.Ctx))
	testkit.Check(t, errors.Join(old.Close(), next.Close(), <-secondEnded))
	testkit.Check(t, replica.Verify(t.Context(), target, keys))
	testkit.WantEqual(t, "spans", len(testkit.Must(replica.List(t.Context(), target))), 2)
}

// testRacingCreates has few writers, because the server lets those that collide through one a second.
func testRacingCreates(t *testing.T, target replica.Target) {
	t.Helper()
	for round := range 4 {
		name := fmt.Sprint("log/", round)
		var winners, winner atomic.Int64
		var writers sync.WaitGroup
		for writer := range int64(4) {
			writers.Go(func() {
				if err := target.Create(t.Context(), name, fmt.Append(nil, writer)); err == nil {
					winners.Add(1)
					winner.Store(writer)
				} else if !errors.Is(err, fs.ErrExist) {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		testkit.WantEqual(t, "winners", winners.Load(), 1)
		testkit.WantEqual(t, "the object", string(testkit.Must(target.Read(t.Context(), name))), fmt.Sprint(winner.Load()))
	}
}

// testListing has more names than one page holds.
func testListing(t *testing.T, target replica.Target) {
	t.Helper()
	var names []string
	for i := range 1100 {
		names = append(names, fmt.Sprintf("%04d", i))
		testkit.Check(t, target.Create(t.Context(), "log/"+names[i], []byte("x")))
	}
	testkit.WantEqual(t, "after the third", slices.Equal(testkit.Collect(t, target.List(t.Context(), "log", names[2])), names[3:]), true)
	for range 2 {
		testkit.Check(t, target.Delete(t.Context(), "log/0000"))
	}
	testkit.WantError(t, testkit.ErrorOf(target.Read(t.Context(), "log/0000")), fs.ErrNotExist)
	testkit.WantList(t, "a folder that does not exist", testkit.Collect(t, target.List(t.Context(), "lo", "")))
}
