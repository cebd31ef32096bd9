package conformance_test

import (
	"context"
	"log/slog"
	"net/http/httptest"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/remote"
	"github.com/brock/brock/trigger"
)

var quiet = slog.New(slog.DiscardHandler)

// serveLog returns the options for a client of a new Log, whose topics get that many partitions.
func serveLog(t *testing.T, partitions int) remote.Options {
	t.Helper()
	const secret = "the secret of this test"
	log := must(brock.Open(t.TempDir(), brock.Options{Logger: quiet, DefaultTopic: brock.TopicConfig{Partitions: partitions}}))
	t.Cleanup(func() { _ = log.Close() })
	server := httptest.NewTLSServer(must(admin.NewHandler(log, admin.Options{Secret: secret})))
	t.Cleanup(server.Close)
	operator := api.Client{Base: server.URL, Secret: secret, Transport: server.Client().Transport}
	token := must(operator.CreateToken(context.Background(), api.TokenRequest{Name: "suite", Publish: []string{"*/*/*"}, Consume: []string{"*/*/*"}}))
	return remote.Options{URL: server.URL, Token: token.Secret, HTTPClient: server.Client(), Logger: quiet}
}

func TestRemote(t *testing.T) {
	t.Parallel()
	// The clients of the mesh suite have to meet, so all that ask for the same partitions share a Log.
	servers := map[int]remote.Options{1: serveLog(t, 1), 3: serveLog(t, 3), 4: serveLog(t, 4)}
	s := system{connect: func(t *testing.T, partitions int) trigger.Backend {
		t.Helper()
		client := must(remote.Open(servers[partitions]))
		t.Cleanup(func() {
			if err := client.Close(); err != nil {
				t.Error(err)
			}
		})
		return client
	}}
	runSuite(t, s)
	runMeshSuite(t, s)
}
