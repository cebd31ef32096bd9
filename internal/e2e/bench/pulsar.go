package main

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"

	server "github.com/brock/brock/pulsar"
)

// A pulsarSystem is a Log in this process that Pulsar's Go client reaches over loopback TCP.
type pulsarSystem struct {
	local    *brockSystem
	stop     func() error
	client   pulsar.Client
	producer pulsar.Producer
}

func openPulsar(ctx context.Context, dir string) (_ system, err error) {
	p := new(pulsarSystem)
	if p.local, err = (brockSetup{}).start(ctx, dir); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	serving, stop := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() { served <- server.Serve(serving, p.local.log, listener, server.Options{NoAuth: true}) }()
	p.stop = func() error {
		stop()
		return <-served
	}
	if p.client, err = pulsar.NewClient(pulsar.ClientOptions{URL: "pulsar://" + listener.Addr().String(), Logger: log.DefaultNopLogger()}); err != nil {
		return nil, err
	}
	p.producer, err = p.client.CreateProducer(pulsar.ProducerOptions{Topic: "t"})
	return p, err
}

func (p *pulsarSystem) publish(ctx context.Context, payloads [][]byte) error {
	var failure atomic.Pointer[error]
	noteFailure := func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
		if err != nil {
			failure.Store(&err)
		}
	}
	for _, payload := range payloads {
		p.producer.SendAsync(ctx, &pulsar.ProducerMessage{Payload: payload}, noteFailure)
	}
	if err := p.producer.FlushWithCtx(ctx); err != nil || failure.Load() == nil {
		return err
	}
	return *failure.Load()
}

func (p *pulsarSystem) subscribe(_ context.Context, name string, how consumption) (consumer, error) {
	options := pulsar.ConsumerOptions{Topic: "t", SubscriptionName: name, ReceiverQueueSize: how.ahead}
	first, err := p.client.Subscribe(options)
	if err != nil {
		return nil, err
	}
	first.Close() // or it would fetch ahead while the backlog is filled
	return func(ctx context.Context, n int, handle func([]byte)) error {
		c, err := p.client.Subscribe(options)
		if err != nil {
			return err
		}
		defer c.Close() // which waits until the acks are durable
		for range n {
			m, err := c.Receive(ctx)
			if err != nil {
				return err
			}
			handle(m.Payload())
			if err := c.Ack(m); err != nil {
				return err
			}
		}
		return nil
	}, nil
}

func (p *pulsarSystem) close() error {
	p.client.Close()
	return errors.Join(p.stop(), p.local.close())
}
