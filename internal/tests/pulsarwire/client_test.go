package pulsarwire

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/brock/brock/internal/testkit"
)

// A client is one connection. It keeps what arrives until the test takes it.
type client struct {
	t      testkit.Bubble
	socket net.Conn
	lastID int

	ignoresPings atomic.Bool
	// stopsReading takes effect after the next frame.
	stopsReading atomic.Bool
	arrived      chan struct{} // holds a token when the inbox has grown
	hungUp       chan struct{}

	mu    sync.Mutex
	inbox []frame
}

func (c *client) read() {
	for !c.stopsReading.Load() {
		f, err := readFrame(c.socket)
		if err != nil {
			close(c.hungUp)
			return
		}
		if f.kind == cmdPing && !c.ignoresPings.Load() {
			c.write(frameOf(cmdPong, nil))
			continue
		}
		c.mu.Lock()
		c.inbox = append(c.inbox, f)
		c.mu.Unlock()
		select {
		case c.arrived <- struct{}{}:
		default:
		}
	}
}

func readFrame(r io.Reader) (frame, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return frame{}, err
	}
	b := make([]byte, size)
	if _, err := io.ReadFull(r, b); err != nil {
		return frame{}, err
	}
	return parseFrame(b), nil
}

func (c *client) write(frames ...[]byte) {
	_, _ = c.socket.Write(slices.Concat(frames...)) // a hang-up shows in what is read
}

func (c *client) newID() int {
	c.lastID++
	return c.lastID
}

// remove takes up to most of the frames that match out of the inbox.
func (c *client) remove(most int, matches func(frame) bool) (found []frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inbox = slices.DeleteFunc(c.inbox, func(f frame) bool {
		if len(found) == most || !matches(f) {
			return false
		}
		found = append(found, f)
		return true
	})
	return found
}

// take waits until nothing is going on, and returns the frames of a kind. It lets no time pass.
func (c *client) take(kind int) []frame {
	synctest.Wait()
	return c.remove(-1, func(f frame) bool { return f.kind == kind })
}

// await returns the first frame that is of one of the kinds.
func (c *client) await(kinds ...int) frame {
	c.t.Helper()
	timeout := time.After(5 * time.Second)
	for {
		if found := c.remove(1, func(f frame) bool { return slices.Contains(kinds, f.kind) }); len(found) > 0 {
			return found[0]
		}
		select {
		case <-c.arrived:
		case <-timeout:
			c.t.Fatalf("no command of the types %v has come; the connection is open: %t", kinds, c.isOpen())
		}
	}
}

// call sends a command, and returns the answer of that kind or else the error.
func (c *client) call(kind int, command fields, answer int) frame {
	c.t.Helper()
	c.write(frameOf(kind, command))
	return c.await(answer, cmdError)
}

func (c *client) isOpen() bool {
	synctest.Wait()
	select {
	case <-c.hungUp:
		return false
	default:
		return true
	}
}

func (c *client) hangUp() {
	_ = c.socket.Close() // a pipe's Close cannot fail
	synctest.Wait()
}

func (c *client) greet(token string) refusal {
	c.t.Helper()
	connect := fields{1: "raw", 4: 19}
	if token != "" {
		connect[3], connect[5] = token, "token"
	}
	return c.call(cmdConnect, connect, cmdConnected).refusal()
}

func fullName(topic string) string { return "persistent://public/default/" + topic }

type producer struct {
	*client
	id      int
	request fields
	// These are from the answer to the last request to open.
	lastSequenceID, topicEpoch int64
}

func (c *client) newProducer(topic string, options ...fields) *producer {
	id := c.newID()
	return &producer{client: c, id: id, request: fields{1: fullName(topic), 2: id}.with(options...)}
}

func (c *client) produce(topic string, options ...fields) *producer {
	c.t.Helper()
	p := c.newProducer(topic, options...)
	wantSuccess(c.t, p.open())
	return p
}

func (p *producer) open() refusal {
	p.t.Helper()
	answer := p.call(cmdProducer, p.request.with(fields{3: p.newID()}), cmdProducerSuccess)
	p.lastSequenceID, p.topicEpoch = answer.numbers[3], answer.numbers[5]
	return answer.refusal()
}

func (p *producer) frame(sequenceID int, payload string, metadata ...fields) []byte {
	encoded := fields{1: "raw", 2: sequenceID, 3: time.Now().UnixMilli()}.with(metadata...).encode()
	return frameOf(cmdSend, fields{1: p.id, 2: sequenceID}, checksummed(append(sized(encoded), payload...))...)
}

// send returns the ID in the receipt.
func (p *producer) send(sequenceID int, payload string, metadata ...fields) messageID {
	p.t.Helper()
	p.write(p.frame(sequenceID, payload, metadata...))
	receipt := p.await(cmdSendReceipt)
	testkit.WantList(p.t, "the receipt's producer and sequence ID", []int64{receipt.numbers[1], receipt.numbers[2]}, int64(p.id), int64(sequenceID))
	return receipt.id(3)
}

// A consumer is of the subscription "billing", from the earliest message.
type consumer struct {
	*client
	id      int
	request fields
}

func (c *client) newConsumer(topic string, subscriptionType int, options ...fields) *consumer {
	id := c.newID()
	return &consumer{c, id, fields{1: fullName(topic), 2: "billing", 3: subscriptionType, 4: id, 13: 1}.with(options...)}
}

func (c *client) consume(topic string, subscriptionType, permits int, options ...fields) *consumer {
	c.t.Helper()
	joined := c.newConsumer(topic, subscriptionType, options...)
	wantSuccess(c.t, joined.subscribe())
	joined.flow(permits)
	return joined
}

func (c *consumer) subscribe() refusal {
	c.t.Helper()
	return c.call(cmdSubscribe, c.request.with(fields{5: c.newID()}), cmdSuccess).refusal()
}

func (c *consumer) flow(permits int) {
	c.write(frameOf(cmdFlow, fields{1: c.id, 2: permits}))
	synctest.Wait()
}

func (c *consumer) ack(ids ...messageID) refusal {
	c.t.Helper()
	return c.call(cmdAck, fields{1: c.id, 2: 0, 3: idFields(ids), 8: c.newID()}, cmdAckResponse).refusal()
}

func (c *consumer) ackThrough(id messageID) refusal {
	c.t.Helper()
	return c.call(cmdAck, fields{1: c.id, 2: 1, 3: idFields([]messageID{id}), 8: c.newID()}, cmdAckResponse).refusal()
}

func (c *consumer) nack(ids ...messageID) {
	c.write(frameOf(cmdRedeliver, fields{1: c.id, 2: idFields(ids)}))
	synctest.Wait()
}

func (c *consumer) redeliverAll(epoch int) {
	c.write(frameOf(cmdRedeliver, fields{1: c.id, 3: epoch}))
	synctest.Wait()
}

func (c *consumer) close() {
	c.t.Helper()
	wantSuccess(c.t, c.call(cmdCloseConsumer, fields{1: c.id, 2: c.newID()}, cmdSuccess).refusal())
}

func (c *consumer) unsubscribe(force bool) refusal {
	c.t.Helper()
	return c.call(cmdUnsubscribe, fields{1: c.id, 2: c.newID(), 3: force}, cmdSuccess).refusal()
}

func (c *consumer) ends() (last, ackedThrough messageID) {
	c.t.Helper()
	answer := c.call(cmdGetLastID, fields{1: c.id, 2: c.newID()}, cmdLastID)
	wantSuccess(c.t, answer.refusal())
	return answer.id(1), answer.id(3)
}

// takeOwn is take for the frames that are about this consumer.
func (c *consumer) takeOwn(kind int) []frame {
	synctest.Wait()
	return c.remove(-1, func(f frame) bool { return f.kind == kind && f.numbers[1] == int64(c.id) })
}

type message struct {
	id                  messageID
	key, payload        string
	redeliveries, epoch int64
}

// messages returns those that have come since the last call.
func (c *consumer) messages() (all []message) {
	c.t.Helper()
	for _, f := range c.takeOwn(cmdMessage) {
		checked := f.content[len(checksummed(nil)):]
		if !bytes.Equal(f.content, checksummed(checked)) {
			c.t.Errorf("the message %v has a bad checksum", f.id(2))
		}
		metadata, payload := cutSized(checked)
		all = append(all, message{f.id(2), parse(metadata).texts[metadataKey], string(payload), f.numbers[3], f.numbers[5]})
	}
	return all
}

// want checks the payloads of the messages that have come.
func (c *consumer) want(payloads ...string) []message {
	c.t.Helper()
	all := c.messages()
	var got []string
	for _, m := range all {
		got = append(got, m.payload)
	}
	if !slices.Equal(got, payloads) {
		c.t.Fatalf("messages: got %q, want %q", got, payloads)
	}
	return all
}
