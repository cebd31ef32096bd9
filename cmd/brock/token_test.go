package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/remote"
)

func TestTokenCommands(t *testing.T) {
	everyWay(t, nil, func(u user) {
		token := u.ok("token create --name billing --topic orders* --allow publish,consume --publish shop/*,acme/a/b")
		testkit.WantEqual(u, "the token is all that is printed", regexp.MustCompile(`^brock_\w{26}\s*$`).MatchString(token), true)
		u.ok("--tenant acme token create --name brief --consume orders --expires 2999-01-02T00:00:00Z")
		u.prints(`NAME CONSUMES PUBLISHES CONNECTIONS EXPIRES
billing public/default/orders* public/shop/*,acme/a/b,public/default/orders* 0 never
brief acme/default/orders - 0 2999-01-02T00:00:00Z`, "token list")
		u.fails("a token named billing already", "token create --name billing -t orders --allow consume")
		u.prints(`revoked token "billing"`, "token revoke --name billing")
		u.fails(`no token named "billing"`, "token revoke --name billing")
		testkit.WantEqual(u, "tokens left", len(decoded[[]api.Token](u, "token list")), 1)
	})
}

func TestAMistakeInATokenCreatesNoStore(t *testing.T) {
	u := newUser(t)
	u.fails("not a right", "token create --name n -t orders --allow read")
	u.fails(`"orders?"`, "token create --name n -t orders? --allow consume")
	u.fails("--name", "token create --name a/b -t orders --allow consume")
	u.fails("in the future", "token create --name n -t orders --allow consume --expires 2020-01-01")
	u.fails("missing [allow]", "token create --name n -t orders")
	u.fails("at least one", "token create --name n")
	u.hasNothingAt(u.dir)
}

func (u user) serveWorkers() (server process, url, token string) {
	token = strings.TrimSpace(u.ok("token create --name billing -t orders,invoices --allow publish,consume"))
	server = u.start("serve --listen 127.0.0.1:0")
	return server, server.await("serving " + u.dir + " on "), token
}

func TestServeShowsAndDrainsRemoteWorkers(t *testing.T) {
	u := newUser(t)
	server, url, token := u.serveWorkers()
	u.ok("topic publish -t orders --data a")
	client := get(remote.Open(remote.Options{URL: url, Token: token, Logger: slog.New(slog.DiscardHandler)}))
	started, release, ran := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	billing := get(client.Subscriber(t.Context(), testkit.BillingConfig(brock.Shared)))
	go func() {
		ran <- billing.Run(t.Context(), func(ctx context.Context, d *brock.Delivery) error {
			close(started)
			<-release
			return testkit.ErrorOf(get(client.Publisher(ctx, "invoices")).Publish(ctx, d.Message))
		})
	}()
	<-started
	u.mentions("by stream with token billing", "subscription show -t orders")
	server.terminate()
	server.await("draining")
	close(release)
	server.exits(0)
	testkit.Check(t, errors.Join(client.Close(), <-ran))
	u.inStore(func(log *brock.Log) {
		testkit.WantEqual(t, "backlog", get(log.Topic(t.Context(), "orders")).Stats().Subscriptions[0].Backlog, 0)
		testkit.WantEqual(t, "invoices", get(log.Topic(t.Context(), "invoices")).Stats().Retained, 1)
	})
}

func TestTheDocsScriptConsumesWithCurl(t *testing.T) {
	for _, program := range []string{"sh", "curl", "jq"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("the script needs " + program)
		}
	}
	u := newUser(t)
	server, url, token := u.serveWorkers()
	u.ok("topic publish -t orders --data hello")
	script := regexp.MustCompile("(?s)```sh\r?\n(m=.*?)```").FindSubmatch(get(os.ReadFile("../../docs/remote.md")))[1]
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", strings.ReplaceAll(string(script), "\r", ""))
	cmd.Env = append(os.Environ(), "BROCK_URL="+url, "BROCK_TOKEN="+token, "no_proxy=*")
	testkit.WantEqual(t, "output", string(get(cmd.CombinedOutput())), "hello\n{\"done\":true}\n")
	u.mentions("backlog 0", "subscription show -t orders")
	server.stop()
}
