package browser

import (
	"log/slog"
	"net/http"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/remote"
)

func TestRemoteConsumersAreShownWithTheirAddressAndToken(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	operator := api.Client{Base: s.url, Secret: secret, Transport: http.DefaultTransport}
	token := testkit.Must(operator.CreateToken(t.Context(), api.TokenRequest{Name: "billing-eu", Consume: []string{"orders"}}))
	client := testkit.Must(remote.Open(remote.Options{URL: s.url, Token: token.Secret, Logger: slog.New(slog.DiscardHandler)}))
	defer func() { check(t, client.Close()) }()
	for range 2 {
		testkit.Must(client.Subscriber(t.Context(), testkit.BillingConfig(brock.Shared)))
	}

	b := newTab(t, s)
	b.open(billing)
	b.count("#remote li", 2)
	b.see("#remote li", "127.0.0.1:")
	b.see("#remote li", "token billing-eu")
	check(t, operator.RevokeToken(t.Context(), "billing-eu"))
	b.count("#remote", 0)
}
