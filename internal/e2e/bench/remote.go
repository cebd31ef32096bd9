package main

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http/httptest"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/remote"
)

// A remoteSystem is a Log in this process that is reached over loopback TCP, with a token.
type remoteSystem struct {
	local     *brockSystem
	server    *httptest.Server
	client    *remote.Client
	publisher brock.Publisher
}

func openRemote(ctx context.Context, dir string) (_ system, err error) {
	r := new(remoteSystem)
	if r.local, err = (brockSetup{}).start(ctx, dir); err != nil {
		return nil, err
	}
	secret := rand.Text()
	handler, err := admin.NewHandler(r.local.log, admin.Options{Secret: secret})
	if err != nil {
		return nil, err
	}
	r.server = httptest.NewServer(handler)
	operator := api.Client{Base: r.server.URL, Secret: secret, Transport: r.server.Client().Transport}
	token, err := operator.CreateToken(ctx, api.TokenRequest{Name: "bench", Publish: []string{"t"}, Consume: []string{"t"}})
	if err != nil {
		return nil, err
	}
	if r.client, err = remote.Open(remote.Options{URL: r.server.URL, Token: token.Secret, Logger: slog.New(slog.DiscardHandler)}); err != nil {
		return nil, err
	}
	r.publisher, err = r.client.Publisher(ctx, "t")
	return r, err
}

func (r *remoteSystem) publish(ctx context.Context, payloads [][]byte) error {
	msgs := make([]brock.Message, len(payloads))
	for i, payload := range payloads {
		msgs[i].Payload = payload
	}
	_, err := r.publisher.Publish(ctx, msgs...)
	return err
}

func (r *remoteSystem) subscribe(ctx context.Context, name string, how consumption) (consumer, error) {
	sub, err := r.client.Subscriber(ctx, r.local.config(name, how))
	return func(ctx context.Context, n int, handle func([]byte)) error { return runFor(ctx, sub, n, handle) }, err
}

func (r *remoteSystem) close() error {
	defer r.server.Close()
	return errors.Join(r.client.Close(), r.local.close())
}
