package main

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

func TestServeReplicatesAndANewVolumeGoesOn(t *testing.T) {
	backend := s3mem.New()
	must(backend.CreateBucket("bucket"))
	bucket := httptest.NewServer(gofakes3.New(backend).Server())
	defer bucket.Close()
	u := newUser(t)
	u = u.withEnv(append(u.env, "AWS_ENDPOINT_URL="+bucket.URL, "AWS_REGION=here", "AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=key")...)
	const url = "s3://bucket/orders"

	u.mentions("will start empty", "restore --if-missing --from "+url)
	u.mentions("no snapshot", "replica list --from "+url)
	server, _ := u.serve("--replica", url, "--replica-keep", "7d")
	u.ok("topic publish -t orders --data first")
	server.stop()
	between := time.Now().Format(time.RFC3339Nano)
	server, _ = u.serve("--replica", url)
	u.ok("topic publish -t orders --data second")
	server.stop()
	u.mentions("has a store already", "restore --if-missing --from "+url)
	u.mentions("LAST UPLOAD", "replica list --from "+url)
	u.prints("the replica is whole", "replica verify --from "+url)

	u.ok("restore --dir earlier --at " + between + " --from " + url)
	u.mentions("head: 1", "topic peek -t orders --dir earlier")
	must(os.Rename(u.path("store"), u.path("old")))
	u.fails("first", "serve --listen 127.0.0.1:0 --replica "+url)
	u.mentions("restored the store", "restore --if-missing --from "+url)
	u.mentions("second", "topic peek -t orders")
	server, _ = u.serve("--replica", url)
	server.stop()
	u.fails("another writer has taken over", "serve --dir old --listen 127.0.0.1:0 --replica "+url)
}

func TestRestoreNamesDamageAndTheWayOn(t *testing.T) {
	u := newUser(t)
	for range 2 {
		server, _ := u.serve("--replica", "copy")
		u.ok("topic publish -t orders --data x")
		server.stop()
	}
	parts := get(filepath.Glob(u.path("copy/snapshot-parts/*")))
	must(os.Remove(parts[1]))
	u.fails(filepath.Base(parts[1])+" is missing", "replica verify --from copy")
	u.fails("give it as --at", "restore --dir new --from file://"+filepath.ToSlash(u.path("copy")))
	u.hasNothingAt("new")
}

func TestBadReplicaFlagsMakeNoStore(t *testing.T) {
	u := newUser(t)
	for line, cause := range map[string]string{
		"serve --replica s3://bucket":                "AWS_ACCESS_KEY_ID",
		"serve --replica s3://user:pass@bucket":      "no user",
		"serve --replica ftp://host/path":            "a replica is s3://",
		"serve --replica=":                           "--replica is empty",
		"serve --replica-keep 1d":                    "need --replica",
		"restore":                                    "--from",
		"restore --from copy --file backup":          "--from",
		"restore --file backup --at 2026-01-01":      "at",
		"restore --file backup --if-missing":         "if-missing",
		"restore --from copy":                        "no snapshot",
		"restore --from copy --if-missing --at noon": "the time",
	} {
		u.fails(cause, line+" --dir new")
	}
	u.hasNothingAt("new")
}
