package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/brock/brock/internal/testkit"
)

func TestServeRefusesPulsarFlagsThatDoNotFit(t *testing.T) {
	u := newUser(t)
	for flags, cause := range map[string]string{
		"--pulsar-no-auth":                                         "need --pulsar",
		"--pulsar-no-dedup":                                        "need --pulsar",
		"--pulsar 0.0.0.0:0 --pulsar-no-auth":                      "loopback only",
		"--pulsar 127.0.0.1:0 --read-only":                         "cannot go with --read-only",
		"--pulsar 127.0.0.1:0 --pulsar-no-auth --behind-tls-proxy": "cannot go with --behind-tls-proxy",
		"--pulsar 127.0.0.1":                                       "another address with --pulsar",
	} {
		u.fails(cause, "serve --listen 127.0.0.1:0 "+flags)
		u.hasNothingAt(u.dir)
	}
}

// askPulsarsAPI returns the status and the body of a GET on the user's server. An empty secret is not sent.
func (u user) askPulsarsAPI(path, secret string) (status int, body string) {
	request := get(http.NewRequestWithContext(u.Context(), http.MethodGet, strings.TrimPrefix(u.env[0], "BROCK_SERVER=")+path, nil))
	request.Close = true
	if secret != "" {
		request.Header.Set("Authorization", "Bearer "+secret)
	}
	response, err := (&http.Client{Timeout: patience}).Do(request)
	must(err)
	defer func() { must(response.Body.Close()) }()
	return response.StatusCode, strings.TrimSpace(string(get(io.ReadAll(response.Body))))
}

func (u user) wantFromPulsarsAPI(want, path, secret string) {
	u.Helper()
	if status, body := u.askPulsarsAPI(path, secret); status != http.StatusOK || body != want {
		u.Fatalf("%s gave %d %s, want %s", path, status, body, want)
	}
}

func TestServeHasPulsarsAdminAPIBesideItsOwn(t *testing.T) {
	u := newUser(t)
	server, remote := u.serve("--pulsar", "127.0.0.1:0")
	broker, secret := server.await("Pulsar's clients connect to pulsar://"), strings.TrimSpace(u.read("store/"+secretName))
	if !strings.HasPrefix(broker, "127.0.0.1:") || strings.HasSuffix(broker, ":0") {
		t.Fatalf("it has announced %s", broker)
	}
	remote.wantFromPulsarsAPI(`["standalone"]`, "/admin/v2/clusters", secret)
	remote.wantFromPulsarsAPI(fmt.Sprintf(`{"brokerUrl":"pulsar://%s","brokerUrlTls":"pulsar+ssl://%[1]s"}`, broker), "/lookup/v2/topic/persistent/public/default/orders", secret)
	status, _ := remote.askPulsarsAPI("/admin/v2/clusters", "")
	testkit.WantEqual(t, "the status without the secret", status, http.StatusUnauthorized)

	remote.ok("topic publish --topic orders --data 1")
	remote.wantFromPulsarsAPI(`["persistent://public/default/orders"]`, "/admin/v2/persistent/public/default", secret)
	remote.wantFromPulsarsAPI("true", "/admin/v2/namespaces/public/default/deduplication", secret)
	server.stop()
}

func TestPulsarNoAuthLeavesBrocksOwnAPIShut(t *testing.T) {
	u := newUser(t)
	server, remote := u.serve("--pulsar", "127.0.0.1:0", "--pulsar-no-auth", "--pulsar-no-dedup")
	remote.wantFromPulsarsAPI("false", "/admin/v2/namespaces/public/default/deduplication", "")
	u.withEnv(remote.env[0], "BROCK_SECRET=this is not the secret").fails("unauthorized", "topic list")
	server.stop()
}
