package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const pullWindow = 5000

type jetStreamSetup struct {
	dress
	syncAlways bool
	overTCP    bool
}

// jetStreamSystem is a server in this process that listens on nothing, or on loopback.
type jetStreamSystem struct {
	dress
	server *server.Server
	conn   *nats.Conn
	js     jetstream.JetStream
	stream jetstream.Stream
}

func (s jetStreamSetup) open(ctx context.Context, dir string) (_ system, err error) {
	j := &jetStreamSystem{dress: s.dress}
	j.server, err = server.NewServer(&server.Options{
		DontListen: !s.overTCP, Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true, MaxPayload: 2 << 20,
		JetStream: true, StoreDir: dir, SyncAlways: s.syncAlways,
	})
	if err != nil {
		return nil, err
	}
	j.server.Start()
	if !j.server.ReadyForConnections(time.Minute) {
		return nil, errors.New("the server did not start")
	}
	if s.overTCP {
		j.conn, err = nats.Connect(j.server.ClientURL())
	} else {
		j.conn, err = nats.Connect("", nats.InProcessServer(j.server))
	}
	if err != nil {
		return nil, err
	}
	if j.js, err = jetstream.New(j.conn, jetstream.WithDefaultTimeout(time.Minute)); err != nil {
		return nil, err
	}
	j.stream, err = j.js.CreateStream(ctx, jetstream.StreamConfig{Name: "t", Storage: jetstream.FileStorage})
	return j, err
}

func (j *jetStreamSystem) publish(ctx context.Context, payloads [][]byte) (err error) {
	if len(payloads) == 1 {
		_, err = j.js.Publish(ctx, "t", payloads[0])
		return err
	}
	futures := make([]jetstream.PubAckFuture, len(payloads))
	for i, payload := range payloads {
		if futures[i], err = j.js.PublishMsgAsync(j.message(i, payload)); err != nil {
			return err
		}
	}
	for _, future := range futures {
		select {
		case <-future.Ok():
		case err := <-future.Err():
			return err
		}
	}
	return nil
}

// message has the key as a header, like the properties.
func (j *jetStreamSystem) message(i int, payload []byte) *nats.Msg {
	m := &nats.Msg{Subject: "t", Data: payload}
	if j.key {
		m.Header = nats.Header{"Key": {keys[i%len(keys)]}}
	}
	if j.properties {
		for name, value := range properties {
			m.Header.Set(name, value)
		}
	}
	return m
}

// subscribe keeps order with one worker only as long as nothing fails, which favours JetStream.
// Each backlog gets a new consumer, since a stopped one's open pulls would swallow part of the next.
func (j *jetStreamSystem) subscribe(_ context.Context, name string, how consumption) (consumer, error) {
	next := uint64(1)
	return func(ctx context.Context, n int, handle func([]byte)) error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
		defer cancel()
		c, err := j.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
			Durable: name, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: next,
			AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: -1, AckWait: time.Hour,
		})
		if err != nil {
			return err
		}
		next += uint64(n)
		return errors.Join(drain(ctx, c, n, how.workers, handle), j.stream.DeleteConsumer(ctx, name))
	}, nil
}

func drain(ctx context.Context, c jetstream.Consumer, n, workers int, handle func([]byte)) error {
	var handled atomic.Int64
	done := make(chan error, 1)
	work := func(m jetstream.Msg) {
		handle(m.Data())
		if handled.Add(1) == int64(n) {
			done <- m.DoubleAck(ctx)
		} else {
			_ = m.Ack() // a lost ack would only spare JetStream work
		}
	}
	receive := work
	if workers > 1 {
		queue := make(chan jetstream.Msg, pullWindow)
		receive = func(m jetstream.Msg) { queue <- m }
		for range workers {
			go func() {
				for {
					select {
					case m := <-queue:
						work(m)
					case <-ctx.Done():
						return
					}
				}
			}()
		}
	}
	pull, err := c.Consume(receive, jetstream.PullMaxMessages(pullWindow))
	if err != nil {
		return err
	}
	defer pull.Stop()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (j *jetStreamSystem) close() error {
	j.conn.Close()
	j.server.Shutdown()
	j.server.WaitForShutdown()
	return nil
}
