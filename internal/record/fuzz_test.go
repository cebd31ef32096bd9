package record

import (
	"bytes"
	"reflect"
	"testing"
)

// FuzzRecord reads its input as a chunk, as a body, as a redriven message and as a scheduled one.
func FuzzRecord(f *testing.F) {
	chunk := Chunk{From: 5, Before: Totals{1, 2, 3}}
	for i := range samples {
		r := Record{Seq: uint64(5 + i*i), Time: int64(i), Body: AppendBody(nil, &samples[i])}
		chunk.Add(r)
		f.Add(r.Body)
		f.Add(Wrap(i, r))
		f.Add(encodeScheduled(Scheduled{Turn: Turn{int64(i), r.Seq}, Name: []byte("n"), Cron: []byte("@daily"), NotBefore: 7, Body: r.Body}))
		f.Add(chunk.AppendTo(nil))
	}
	f.Add([]byte(format1Chunk))
	f.Add([]byte("\x81\x00\x01k")) // flags in two bytes, which Key and Head once read differently
	f.Fuzz(func(t *testing.T, data []byte) {
		checkBody(t, Record{Body: data})
		checkScheduled(t, data)
		if partition, r, err := Unwrap(data); err == nil {
			if p, again, err := Unwrap(Wrap(partition, r)); err != nil || p != partition || !reflect.DeepEqual(again, r) {
				t.Fatalf("%v in partition %d came back as %v in %d: %v", r, partition, again, p, err)
			}
		}
		chunk, err := ParseChunk(data)
		if err != nil {
			return
		}
		if again, err := ParseChunk(chunk.AppendTo(nil)); err != nil || !reflect.DeepEqual(again, chunk) {
			t.Fatalf("%v came back as %v: %v", chunk, again, err)
		}
		for i := range chunk.Len() {
			r := chunk.At(i)
			if r.Seq < chunk.From || r.Seq > chunk.Last || chunk.Search(r.Seq) != i || chunk.Search(r.Seq+1) != i+1 {
				t.Fatalf("record %d of %v is out of place", i, chunk)
			}
			checkBody(t, r)
		}
	})
}

func encodeScheduled(s Scheduled) []byte {
	encoded := append(AppendSchedule(nil, string(s.Name), string(s.Cron), s.NotBefore), s.Body...)
	if s.Pinned {
		encoded = append(AppendPinnedSchedule(nil, s.Partition), s.Body...)
	}
	SetTurn(encoded, s.Turn)
	return encoded
}

// checkScheduled checks that a scheduled message encodes again, and can be released if its body is whole.
func checkScheduled(t *testing.T, data []byte) {
	t.Helper()
	s, err := ParseScheduled(data)
	if err != nil {
		return
	}
	if (Record{Body: data}).Check() == nil {
		t.Fatal("a salvage could not tell it from an ordinary message")
	}
	again, err := ParseScheduled(encodeScheduled(s))
	again.Encoded = s.Encoded // a varint can be written in more than one way
	if err != nil || !reflect.DeepEqual(again, s) {
		t.Fatalf("%+v came back as %+v: %v", s, again, err)
	}
	released, err := s.Released("n")
	if checked := (Record{Body: s.Body}).Check(); (checked == nil) != (err == nil) {
		t.Fatalf("Check says %v, and Released %v", checked, err)
	}
	if err != nil {
		return
	}
	if m, err := (Record{Body: released}).Message(); err != nil || m.Properties[scheduleName] != "n" {
		t.Fatalf("%+v was released as %+v: %v", s, m, err)
	}
}

// checkBody checks that every way of reading a body agrees with the others.
func checkBody(t *testing.T, r Record) {
	t.Helper()
	key := r.Key()
	head, headErr := r.Head()
	m, err := r.Message()
	if checked := r.Check(); (checked == nil) != (err == nil) {
		t.Fatalf("Check says %v, and Message %v", checked, err)
	}
	if err != nil {
		return
	}
	if headErr != nil || string(key) != m.Key || !bytes.Equal(head.Key, key) || head.NilPayload != (m.Payload == nil) {
		t.Fatalf("%+v has key %q and head %+v: %v", m, key, head, headErr)
	}
	if again, err := (Record{Body: AppendBody(nil, &m)}).Message(); err != nil || !reflect.DeepEqual(again, m) {
		t.Fatalf("%+v came back as %+v: %v", m, again, err)
	}
}
