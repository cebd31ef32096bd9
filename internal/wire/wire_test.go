package wire

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/brock/brock/internal/attempt"
	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/engine/ingest"
	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
)

var messages = []ingest.Message{
	{},
	{Message: record.Message{Payload: []byte{}}, Schema: "a"},
	{Message: record.Message{Key: "k", Payload: []byte("p"), ContentType: "c", Properties: map[string]string{"": ""}, EventTime: time.Unix(0, 0).UTC()}, Schema: "a"},
	{Schema: "b", DedupKey: "d", Schedule: new(ingest.Schedule)},
	{Schedule: &ingest.Schedule{At: time.Unix(1, 2).UTC(), Cron: "@daily", Name: "n"}},
}

var frames = []Frame{
	&Hello{Following, "t", "p", "topic", "s", state.SubscriptionConfig{NonDurable: true, Workers: -1}, []string{"a", ""}, 9, 7, []uint64{1, 0}, []uint64{0, 3}},
	&Welcome{"a/b/c", state.SubscriptionConfig{Workers: 4}, 9, 7, []uint64{0}},
	&Refusal{fault.CodedError{Code: "busy", Message: "m"}},
	&Request{2, 1, []byte("call")},
	&Reply{2, fault.CodedError{Code: "c"}, []byte{1}, "t"},
	&Schema{"s"},
	&Portion{3, []proxy.Loan{{Ticket: 1, Partition: 2, Record: record.Record{Seq: 3, Time: -4, Body: []byte{0, 0}}, Attempt: 5, Redriven: true, Chain: 6}}},
	&Report{1, []proxy.Outcome{
		{Ticket: 1},
		{Ticket: 2, Verdict: proxy.Done, Took: 3, Emissions: []ingest.Emission{{Topic: "t", Message: messages[2]}, {Message: messages[1]}}},
		{Ticket: 3, Verdict: proxy.Failed, Failure: attempt.Failure{Cause: "c", Advice: cursor.Advice{Permanent: true, Snooze: true, HasDelay: true, Delay: 4}}},
	}, 9},
	&Extend{4}, &Stop{}, &Bye{}, &Sync{5}, &EmitRefused{"c"},
	&Records{1, []record.Record{{Seq: 1, Time: 2, Body: []byte{0, 0}}}},
}

func TestEveryFrameReadsBackAsItWasSent(t *testing.T) {
	if len(frames) != len(blanks)-1 {
		t.Errorf("%d kinds are tried, of %d besides the heartbeat", len(frames), len(blanks)-1)
	}
	for _, sent := range frames {
		got := blankFrame(sent.kind())
		if err := decode(codec.Append(nil, sent.fields), got.fields); err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("got %+v, %v; want %+v", got, err, sent)
		}
	}
	sent := Call{DeleteSubscription, "t", []string{"n"}, "s", messages}
	encoded, _ := sent.Encode()
	if got, err := DecodeCall(encoded); err != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v, %v; want %+v", got, err, sent)
	}
}

func TestAListOfEmptyMessagesIsRefusedAtItsLimit(t *testing.T) {
	bomb := Call{Messages: make([]ingest.Message, 3*limit.CommitMessages)}
	got, err := DecodeCall(codec.Append(nil, bomb.fields))
	if !errors.Is(err, ErrMalformed) || len(got.Messages) > limit.CommitMessages+1 {
		t.Errorf("got %d messages, %v", len(got.Messages), err)
	}
}

func FuzzDecode(f *testing.F) {
	for _, frame := range frames {
		f.Add(byte(frame.kind()), codec.Append(nil, frame.fields))
	}
	f.Add(byte(len(blanks)), codec.Append(nil, (&Call{Messages: messages}).fields))
	f.Fuzz(func(t *testing.T, k byte, body []byte) {
		fields := func() func(*codec.Codec) {
			if frame := blankFrame(kind(k)); frame != nil {
				return frame.fields
			}
			return new(Call).fields
		}
		first := fields()
		if decode(body, first) != nil {
			return
		}
		if err := decode(codec.Append(nil, first), fields()); err != nil {
			t.Errorf("what was read cannot be sent on: %v", err)
		}
	})
}
