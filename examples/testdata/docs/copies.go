package main

import (
	"bytes"
	"context"
	"net/http/httptest"
	"os"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/brock/brock"
	"github.com/brock/brock/replica"
	"github.com/brock/brock/replica/s3"
)

func encryption(context.Context, *brock.Log) {
	oldSecret, newSecret := bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)
	defer func() { check(os.RemoveAll("data")) }()
	{
		secret := oldSecret
		// example encryption.md: NewKeys(secret)
		check(store.Close())
	}
	// example encryption.md: newSecret
	check(must(brock.Open("data", brock.Options{Keys: keys})).Close())
	check(must(brock.Open("data", brock.Options{Keys: must(brock.NewKeys(newSecret))})).Close())
}

func replication(ctx context.Context, _ *brock.Log) {
	backend := s3mem.New()
	check(backend.CreateBucket("backups"))
	server := httptest.NewServer(gofakes3.New(backend).Server())
	defer server.Close()
	for name, value := range map[string]string{"AWS_ENDPOINT_URL_S3": server.URL, "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"} {
		check(os.Setenv(name, value))
	}
	for life := range 2 {
		stopped := make(chan error)
		// example replication.md: IfMissing
		wantEqual(report.Restored, life > 0)
		orders, order := must(store.Topic(ctx, "orders")), brock.Message{Payload: []byte("{}")}
		// example replication.md: Sync
		wantEqual(len(stored(store, "orders")), life+1)
		check(store.Close())
		check(<-stopped)
		check(os.RemoveAll("data"))
	}
}
