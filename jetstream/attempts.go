package jetstream

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	js "github.com/nats-io/nats.go/jetstream"
)

// The server's count of deliveries also rises with each stop, crash and lost packet, so going
// by it would dead-letter healthy messages. Failures are counted in a stream instead, with a subject for
// each message that has failed or snoozed. A message that succeeds at its first delivery never touches it.
const attemptsPrefix = "brock-attempts"

var attemptsPlace = place{stream: attemptsPrefix, subject: attemptsPrefix + ".>", create: true, kind: bookkeeping}

// headerFirstDelivery has the time from which Retry.MaxElapsed counts, in RFC 3339.
// It is not in the body, where a consumer of an earlier release expects only a number.
const headerFirstDelivery = "Brock-First-Delivery"

// A count is the stored number of one message's failed attempts, with the time of its first delivery.
type count struct {
	sub *subscriber
	of  *held
	seq uint64 // where it is stored, or 0
}

// subject includes the publish time, because a topic that is deleted and made again repeats its sequences.
func (n *count) subject() string {
	return fmt.Sprintf("%s.%d.%d", n.sub.under(attemptsPrefix), n.of.seq, n.of.published.UnixNano())
}

func (n *count) load(ctx context.Context) (failures int, firstDelivery time.Time, err error) {
	m, err := n.sub.client.lastOn(ctx, attemptsPlace, n.subject())
	if m == nil {
		return 0, time.Time{}, err
	}
	stored, _ := strconv.ParseUint(string(m.Data), 10, 30) // Anything that is not a number counts as no failures.
	// Without a time that can be read, this delivery counts as the first.
	firstDelivery, _ = time.Parse(time.RFC3339Nano, m.Header.Get(headerFirstDelivery))
	n.seq = m.Sequence
	return int(stored), firstDelivery, nil
}

func (n *count) save(ctx context.Context, failures int, firstDelivery time.Time) error {
	stored := packet{
		header: nats.Header{headerFirstDelivery: {firstDelivery.UTC().Format(time.RFC3339Nano)}},
		body:   strconv.AppendInt(nil, int64(failures), 10),
	}
	_, err := n.sub.client.send(ctx, attemptsPlace, n.subject(), []packet{stored})
	return err
}

// forget tries once, as a count that stays behind only takes up a few bytes.
func (n *count) forget(ctx context.Context) {
	if n.seq != 0 {
		_ = n.sub.client.tidy(ctx, attemptsPlace, func(ctx context.Context, s js.Stream) error { return s.DeleteMsg(ctx, n.seq) })
	}
}
