package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/brock/brock"
	"github.com/brock/brock/pulsar"
)

// A pulsarFront is the part of "brock serve" that stands in for a Pulsar broker. Without --pulsar it does nothing.
type pulsarFront struct {
	address         string
	noAuth, noDedup bool

	listener net.Listener
	url      string
}

func (p *pulsarFront) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&p.address, "pulsar", "", "serve Pulsar's clients on this `address`, such as 127.0.0.1:6650, and its admin API on --listen")
	flags.BoolVar(&p.noAuth, "pulsar-no-auth", false, "let Pulsar's clients on this machine in without a token; --pulsar must be on loopback")
	flags.BoolVar(&p.noDedup, "pulsar-no-dedup", false, "store a message even if its Pulsar producer has used its sequence ID before")
}

// listen checks the flags. If it succeeds, call close.
func (p *pulsarFront) listen(ctx context.Context, s *service, secure *tls.Config) error {
	switch {
	case p.address == "" && (p.noAuth || p.noDedup):
		return errors.New("--pulsar-no-auth and --pulsar-no-dedup need --pulsar")
	case p.address == "":
		return nil
	case s.readOnly:
		return errors.New("--pulsar cannot go with --read-only, since even a Pulsar reader changes the store")
	case p.noAuth && s.behindTLSProxy:
		return errors.New("--pulsar-no-auth cannot go with --behind-tls-proxy, since a proxy makes every client seem to be on this machine")
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", p.address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --pulsar", err)
	}
	if p.noAuth && !isOnLoopback(listener) {
		return errors.Join(fmt.Errorf("--pulsar-no-auth is allowed on loopback only, and --pulsar is %s; use 127.0.0.1, or tokens", p.address), listener.Close())
	}
	if secure != nil {
		p.listener, p.url = tls.NewListener(listener, secure), "pulsar+ssl://"+listener.Addr().String()
		return nil
	}
	s.warnIfPlain(listener)
	p.listener, p.url = listener, "pulsar://"+listener.Addr().String()
	return nil
}

func (p *pulsarFront) close() {
	if p.listener != nil {
		_ = p.listener.Close() // pulsar.Serve has closed it, if it has run
	}
}

// attach returns the handler for --listen, which has Pulsar's routes beside brock's own, and the job that serves the clients.
func (p *pulsarFront) attach(log *brock.Log, own http.Handler, secret string, behindTLSProxy bool) (http.Handler, []job, error) {
	if p.listener == nil {
		return own, nil, nil
	}
	opts := pulsar.Options{NoAuth: p.noAuth, NoDedup: p.noDedup, BehindTLSProxy: behindTLSProxy, Secret: secret}
	if tcp, ok := p.listener.Addr().(*net.TCPAddr); ok {
		opts.BrokerPort = tcp.Port
	}
	theirs, err := pulsar.NewAdminHandler(log, opts)
	if err != nil {
		return nil, nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/", own)
	for _, prefix := range []string{"/admin/", "/lookup/"} {
		mux.Handle(prefix, theirs)
	}
	return mux, []job{func(ctx context.Context) error { return pulsar.Serve(ctx, log, p.listener, opts) }}, nil
}
