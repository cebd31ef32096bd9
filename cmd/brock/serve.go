package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"

	"github.com/brock/brock"
	"github.com/brock/brock/admin"
	"github.com/brock/brock/internal/bridge"
	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/trigger"
)

const (
	defaultListen = "127.0.0.1:8771"
	// shutdownGrace is how long a shutdown waits for requests. It needs a limit, because a tail never ends.
	shutdownGrace = 2 * time.Second
)

var gatewayOf = bridge.GatewayOf.(func(*brock.Log) *gateway.Gateway)

// A service is what "brock serve" runs.
type service struct {
	*app
	brokers                        brokers
	replication                    replication
	pulsar                         pulsarFront
	address, certFile, certKeyFile string
	readOnly, behindTLSProxy       bool
}

// A job runs until its context ends, and then winds down.
type job func(context.Context) error

func (a *app) serve() *cobra.Command {
	s := &service{app: a}
	cmd := command("serve", "Run the triggers, and serve workers, the admin API, the web page and metrics", s.run)
	cmd.Long = cmd.Short + `.

Other brock commands on this machine reach it through the socket in --dir. Over TCP
it needs a secret: BROCK_SECRET, --secret-file, or else one that it keeps in
` + secretName + ` in --dir. Workers need only a token from "brock token create".
The first SIGTERM or interrupt lets running deliveries finish; a second ends it at once.` + replicaHelp
	flags := cmd.Flags()
	flags.StringVar(&s.address, "listen", defaultListen, "the `address` to listen on; port 0 picks a free one")
	flags.BoolVar(&s.readOnly, "read-only", false, "refuse every request that would change the store; triggers and retention still run")
	flags.StringVar(&s.certFile, "tls-cert", "", "serve TLS, on --listen and --pulsar, with the certificate chain in this PEM `file`")
	flags.StringVar(&s.certKeyFile, "tls-key", "", "the PEM `file` with the certificate's key")
	flags.BoolVar(&s.behindTLSProxy, "behind-tls-proxy", false, "accept tokens from other machines without TLS, because a proxy provides it")
	s.brokers.addFlags(cmd)
	s.replication.addFlags(cmd)
	s.pulsar.addFlags(cmd)
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}

func (s *service) run(ctx context.Context) (err error) {
	// Check the flags before opening the store, so that a mistake creates nothing.
	dir, err := s.directory()
	if err != nil {
		return err
	}
	secret, err := s.givenSecret()
	if err != nil {
		return err
	}
	if err := s.replication.check(ctx, dir); err != nil {
		return err
	}
	listener, url, err := s.listen(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	defer s.pulsar.close()

	logger := newLogger(slog.LevelInfo)
	defer func() { err = errors.Join(err, s.brokers.close()) }()
	if err := s.loadKeys(); err != nil {
		return err
	}
	backends, err := s.brokers.open(s.tenant, logger)
	if err != nil {
		return err
	}
	log, err := openUnlessServed(ctx, dir, brock.Options{Tenant: s.tenant, Keys: s.keys, Logger: logger}, bridge.Lasting)
	if err != nil {
		return err
	} else if log == nil {
		return fmt.Errorf("another process is serving %s already", dir)
	}
	defer func() { err = errors.Join(err, log.Close()) }()

	replicating, err := s.replication.claim(ctx, log)
	if err != nil {
		return err
	}
	started := started{Dir: log.Dir(), URL: url, PulsarURL: s.pulsar.url}
	if secret == "" {
		started.SecretFile = filepath.Join(log.Dir(), secretName)
		if secret, err = storedSecret(started.SecretFile); err != nil {
			return err
		}
	}
	triggers, err := trigger.Open(ctx, log, trigger.Options{Backends: backends, Logger: logger})
	if err != nil {
		return err
	}
	warnOfOtherTenants(log)
	opts := admin.Options{Secret: secret, ReadOnly: s.readOnly, Triggers: triggers, BehindTLSProxy: s.behindTLSProxy}
	handler, err := admin.NewHandler(log, opts)
	if err != nil {
		return err
	}
	handler, servers, err := s.pulsar.attach(log, handler, secret, s.behindTLSProxy)
	if err != nil {
		return err
	}
	// There is no WriteTimeout, which would cut tails and backups short.
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}

	defer context.AfterFunc(ctx, func() { logger.Info("draining; a second signal stops at once") })()
	workers := []job{
		triggers.Run,
		func(ctx context.Context) error { return drainRemoteWorkers(ctx, log) },
		func(ctx context.Context) error { return s.announce(ctx, started) },
	}
	servers = append(servers,
		func(ctx context.Context) error { return admin.ServeSocket(ctx, log, opts) },
		func(ctx context.Context) error { return serveHTTP(ctx, server, listener, shutdownGrace) },
	)
	return supervise(ctx, workers, servers, replicating)
}

// drainRemoteWorkers waits for ctx to end, and then for their handlers. Log.Close would do that too, but only after the servers and the replica had stopped.
func drainRemoteWorkers(ctx context.Context, log *brock.Log) error {
	<-ctx.Done()
	gatewayOf(log).Drain()
	return nil
}

// warnOfOtherTenants catches a forgotten --tenant, which would otherwise look like a store with no triggers.
func warnOfOtherTenants(log *brock.Log) {
	for _, t := range log.Stats().Topics {
		if tenant, ok := strings.CutSuffix(t.Name, "/brock-system/triggers"); ok && tenant != log.Options().Tenant {
			note("tenant %q has triggers, which run only with --tenant %[1]s", tenant)
		}
	}
}

func (s *service) listen(ctx context.Context) (_ net.Listener, url string, _ error) {
	if s.address == "" {
		return nil, "", errors.New("--listen is empty") // An empty address would listen on every interface.
	}
	var secure *tls.Config
	if s.certFile != "" || s.certKeyFile != "" {
		cert, err := tls.LoadX509KeyPair(s.certFile, s.certKeyFile)
		if err != nil {
			return nil, "", fmt.Errorf("loading the certificate: %w", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{cert}}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.address)
	if err != nil {
		return nil, "", fmt.Errorf("%w; choose another address with --listen", err)
	}
	if err := s.pulsar.listen(ctx, s, secure); err != nil {
		return nil, "", errors.Join(err, listener.Close())
	}
	listener = netutil.LimitListener(listener, limit.Sockets)
	if secure != nil {
		return tls.NewListener(listener, secure), "https://" + listener.Addr().String(), nil
	}
	s.warnIfPlain(listener)
	return listener, "http://" + listener.Addr().String(), nil
}

// warnIfPlain is for a listener without TLS.
func (s *service) warnIfPlain(listener net.Listener) {
	if !isOnLoopback(listener) && !s.behindTLSProxy {
		note("without --tls-cert, anyone on the network can read what %s sends, so it refuses tokens from other machines", listener.Addr())
	}
}

func isOnLoopback(listener net.Listener) bool {
	tcp, ok := listener.Addr().(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}

type started struct {
	Dir        string `json:"dir"`
	URL        string `json:"url"`
	PulsarURL  string `json:"pulsarUrl,omitempty"`
	SecretFile string `json:"secretFile,omitempty"`
}

// announce waits for the socket, so that a script may go on as soon as it has read the address.
func (s *service) announce(ctx context.Context, what started) error {
	for !socketAnswers(ctx, what.Dir) {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(lockPoll):
		}
	}
	if s.json {
		return printJSONLine(what)
	} else if what.SecretFile != "" {
		if err := say("the admin secret is in %s", what.SecretFile); err != nil {
			return err
		}
	}
	if what.PulsarURL != "" {
		if err := say("Pulsar's clients connect to %s", what.PulsarURL); err != nil {
			return err
		}
	}
	return say("serving %s on %s", what.Dir, what.URL)
}

// supervise runs every job until ctx ends or one fails. Each tier stops only once the one before it has: a function
// that is being called may still publish through a server, and the replica must get the last commit of both.
func supervise(ctx context.Context, tiers ...[]job) (err error) {
	working, drain := context.WithCancel(ctx)
	defer drain()
	var stops []func() error
	for _, jobs := range tiers {
		running, stop := context.WithCancel(context.WithoutCancel(ctx))
		group := new(errgroup.Group)
		for _, run := range jobs {
			group.Go(func() error {
				err := run(running)
				if err != nil {
					drain()
				}
				return err
			})
		}
		stops = append(stops, func() error {
			stop()
			return group.Wait()
		})
	}
	<-working.Done()
	for _, stop := range stops {
		err = errors.Join(err, stop())
	}
	return err
}

// serveHTTP serves until ctx ends, and then gives requests the grace before it cuts them off.
func serveHTTP(ctx context.Context, server *http.Server, listener net.Listener, grace time.Duration) error {
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	select {
	case err := <-ended:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	var err error
	if server.Shutdown(ctx) != nil {
		err = server.Close()
	}
	if last := <-ended; !errors.Is(last, http.ErrServerClosed) {
		err = errors.Join(err, last)
	}
	return err
}
