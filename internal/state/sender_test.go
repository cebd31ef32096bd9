package state

import (
	"reflect"
	"slices"
	"testing"

	"github.com/brock/brock/internal/access"
)

func TestASnapshotHasTheTokensAndTheCallsThatAreNotConfirmed(t *testing.T) {
	topic := &CreateTopic{ID: 1, Name: "a/b/c", Partitions: 1}
	call := func(sender string, number, confirmed uint64) Entry {
		return &RememberCall{Topic: topic.ID, Sender: sender, Time: int64(number), Confirmed: confirmed, Call: Call{number, []byte{byte(number)}}}
	}
	want := stateAfter(t, topic,
		call("kept", 1, 0), call("kept", 4, 0), call("kept", 3, 0), call("kept", 5, 2),
		call("gone", 1, 0), &ForgetSender{Topic: topic.ID, Sender: "gone"},
		&AddToken{access.Token{Name: "kept", Hash: access.Hash{1}, Consume: []string{"*/*/*"}}},
		&AddToken{access.Token{Name: "gone", Hash: access.Hash{2}}}, &RevokeToken{"gone"},
	)
	got := New()
	check(t, got.Load(want.Snapshot()))

	senders := map[string]*Sender{"kept": {Time: 5, Confirmed: 2, Calls: []Call{{3, []byte{3}}, {4, []byte{4}}, {5, []byte{5}}}}}
	for _, s := range []*State{want, got} {
		if !reflect.DeepEqual(s.Topic(topic.ID).Senders, senders) {
			t.Errorf("got senders %+v", s.Topic(topic.ID).Senders["kept"])
		}
		if len(s.Tokens) != 1 || s.TokenWith(access.Hash{2}) != nil || !slices.Equal(s.TokenWith(access.Hash{1}).Consume, []string{"*/*/*"}) {
			t.Errorf("got tokens %+v", s.Tokens)
		}
	}
}
