package broker_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/brock/brock/internal/broker"
)

// Brokers hold data under these names, so they can never change.
func TestNamesAreFixed(t *testing.T) {
	for topic, want := range map[string]string{
		"public/default/order-events": "public.default.order-events",
		"public/default/order_events": "public.default.order-events..44059fa46703dcad667b9798",
	} {
		if got := broker.Name(".", topic); got != want {
			t.Errorf("%s: got %s, want %s", topic, got, want)
		}
	}
}

func TestNamesNeverCollide(t *testing.T) {
	random, owners := rand.New(rand.NewPCG(9, 9)), map[string]string{}
	part := func() string {
		text := strings.Repeat("a", 240*(random.IntN(10)/9))
		for range 1 + random.IntN(3) {
			text += string("a._-"[random.IntN(4)])
		}
		return text
	}
	for range 50_000 {
		topic := part() + "/" + part() + "/" + part()
		name := strings.ReplaceAll(broker.Name(".", topic), "_", ".")
		if owner, taken := owners[name]; taken && owner != topic || len(name) > 200 {
			t.Fatalf("%s is the name of %q and %q", name, owner, topic)
		}
		owners[name] = topic
	}
}
