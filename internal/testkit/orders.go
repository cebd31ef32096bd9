package testkit

import (
	"context"
	"reflect"

	"github.com/brock/brock"
)

// BillingDLQ is the dead-letter topic of the subscription that BillingConfig describes.
const BillingDLQ = "orders-billing-DLQ"

// BillingConfig describes the subscription that most tests use: "billing" on "orders", from the start.
func BillingConfig(mode brock.Mode) brock.SubscriptionConfig {
	return brock.SubscriptionConfig{Topic: "orders", Name: "billing", Mode: mode, Start: brock.Earliest}
}

// PublishByInitial stores payloads on "orders" in one call, each with its first letter as its key.
func (s *Store) PublishByInitial(payloads ...string) {
	s.TB.Helper()
	var msgs []brock.Message
	for _, payload := range payloads {
		msgs = append(msgs, brock.Message{Key: payload[:1], Payload: []byte(payload)})
	}
	Check(s.TB, ErrorOf(s.MustTopic("orders").Publish(s.Ctx, msgs...)))
}

// WantLetters checks the payloads on the dead-letter list of a subscription on "orders".
func (s *Store) WantLetters(subscription string, want ...string) []brock.DeadRecord {
	s.TB.Helper()
	letters := Collect(s.TB, s.MustTopic("orders").DeadLetters(s.Ctx, subscription))
	var got []string
	for _, letter := range letters {
		got = append(got, string(letter.Payload))
	}
	if !reflect.DeepEqual(got, want) {
		s.TB.Fatalf("dead letters of %s: got %.40q, want %.40q", subscription, got, want)
	}
	return letters
}

// EmitLabel emits a delivery's AttemptLabel to "invoices".
func EmitLabel(_ context.Context, d *brock.Delivery) error {
	d.Emit("invoices", brock.Message{Payload: []byte(AttemptLabel(d))})
	return nil
}

// FillInvoices gives "invoices" room for one message, and puts "old" there. It returns the consumer that can make room.
func (s *Store) FillInvoices() *brock.Subscription {
	s.TB.Helper()
	Must(s.ConfigureTopic(s.Ctx, "invoices", brock.TopicConfig{
		Retention: brock.Retention{RejectWhenFull: true, MaxBacklog: 1, KeepAckedFor: brock.Unlimited},
	}))
	sub := s.MustSubscribe(brock.SubscriptionConfig{Topic: "invoices", Name: "mail"})
	s.Publish("invoices", "old")
	return sub
}
