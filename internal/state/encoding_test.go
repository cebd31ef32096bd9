package state

import (
	"errors"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/compact"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/format"
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func stateAfter(tb testing.TB, entries ...Entry) *State {
	tb.Helper()
	s := New()
	for _, e := range entries {
		check(tb, s.Apply(e))
	}
	// Neither of these is stored.
	s.TakeGarbage()
	s.TakeResize()
	return s
}

func encodeAll(entries ...Entry) []byte {
	var enc Encoder
	for _, e := range entries {
		enc.Add(e)
	}
	return enc.Bytes()
}

func TestOnlyAcksThatFollowEachOtherAreJoined(t *testing.T) {
	ack := func(sub uint64, lane int, seq, before uint64) Entry {
		return &Ack{Sub: sub, Pos: cursor.Pos{Lane: lane, Seq: seq}, Before: before}
	}
	apart := []Entry{ack(1, 0, 7, 0), ack(1, 1, 8, 0), ack(2, 1, 9, 0), ack(2, 1, 8, 0), &Idle{Sub: 2}, ack(2, 1, 9, 0)}
	joined := []Entry{ack(1, 0, 1, 0), ack(1, 0, 4, 2), ack(1, 0, 5, 0)}

	got, err := decodeAll(format.Current, encodeAll(slices.Concat(joined, apart)...))
	check(t, err)
	if want := slices.Concat([]Entry{ack(1, 0, 5, 4)}, apart); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func decodeAll(version format.Version, encoded []byte) (entries []Entry, err error) {
	err = Decode(version, encoded, func(e Entry) error {
		entries = append(entries, e)
		return nil
	})
	return entries, err
}

// stored returns a file that the encoder of that format wrote once, from the history in history_test.go.
func stored(tb testing.TB, version format.Version, what string) []byte {
	tb.Helper()
	data, err := os.ReadFile(fmt.Sprintf("testdata/format%d.%s", version, what))
	check(tb, err)
	return data
}

var writeFixtures = flag.Bool("write-fixtures", false, "write the current format's files in testdata, which is only for a format that is not released")

func TestWriteFixtures(t *testing.T) {
	if !*writeFixtures {
		t.Skip("only with -write-fixtures")
	}
	prefix := fmt.Sprintf("testdata/format%d.", format.Current)
	check(t, os.WriteFile(prefix+"entries", encodeAll(slices.Concat(building, dismantling)...), 0o600))
	check(t, os.WriteFile(prefix+"snapshot", stateAfter(t, building...).Snapshot().Data, 0o600))
	check(t, os.WriteFile(prefix+"fields", encodeEveryField(), 0o600))
}

// wantSameState empties the schemas of both states, because reflect would compare them by address.
func wantSameState(t *testing.T, got, want *State) {
	t.Helper()
	for name, topic := range want.Topics {
		other := got.Topics[name]
		if other == nil || !slices.Equal(other.Schemas(), topic.Schemas()) {
			t.Fatalf("topic %s is missing, or has other schemas", name)
		}
		other.schemas.Store(nil)
		topic.schemas.Store(nil)
	}
	got.TakeResize()
	if !reflect.DeepEqual(got, want) {
		t.Error("the states differ")
	}
}

func TestStoredEntriesAndSnapshotsKeepTheirMeaning(t *testing.T) {
	for _, version := range []format.Version{format.V1, format.Current} {
		t.Run(fmt.Sprint("format ", version), func(t *testing.T) {
			got, err := decodeAll(version, stored(t, version, "entries"))
			check(t, err)
			want := slices.Concat(building, dismantling)
			if len(got) != len(want) {
				t.Fatalf("got %d entries, want %d", len(got), len(want))
			}
			for i := range want {
				if !reflect.DeepEqual(got[i], want[i]) {
					t.Errorf("got %T %+v, want %T %+v", got[i], got[i], want[i], want[i])
				}
			}

			loaded := New()
			check(t, loaded.Load(Piece{Format: version, Snapshot: true, Data: stored(t, version, "snapshot")}))
			wantSameState(t, loaded, stateAfter(t, building...))
		})
	}
}

// A second kind with the same number would take the first one's place in the table, so this counts the declarations in the source.
func TestNoTwoKindsShareANumber(t *testing.T) {
	files, err := filepath.Glob("*.go")
	check(t, err)
	declared := map[string]int{}
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		check(t, err)
		for node := range ast.Preorder(file) {
			if instance, ok := node.(*ast.IndexExpr); ok {
				declared[fmt.Sprint(instance.X)]++
			}
		}
	}
	for declare, table := range map[string]kinds{"declareEntry": entryKinds, "declareSection": sectionKinds} {
		if declared[declare] != len(table) {
			t.Errorf("%d uses of %s have only %d numbers", declared[declare], declare, len(table))
		}
		for number, blank := range table {
			if item := blank(); item.kind().Number() != number {
				t.Errorf("%T is declared as %d, and its kind is %d", item, number, item.kind().Number())
			}
		}
	}
}

// An extended is an entry or a section as a later version might write it, with one more field.
type extended struct {
	Entry
	tag codec.Tag
}

func (e extended) Fields(c *codec.Codec) {
	e.Entry.Fields(c)
	c.Text(e.tag, new("from a later version"))
}

// An unknown is an entry or a section of a kind that only a later version has.
type unknown struct {
	Entry
	tag codec.Tag
}

func (e unknown) kind() codec.Tag { return e.tag }

func TestWhatALaterVersionAddsIsSkippedOrRefused(t *testing.T) {
	const free = 1000
	first := building[0].(*ConfigureNamespace)
	for name, pieces := range map[string]func(codec.Tag) []Piece{
		"a field of an entry": func(tag codec.Tag) []Piece {
			return []Piece{New().Snapshot(), {Format: format.Current, Data: encodeAll(extended{first, tag})}}
		},
		"an entry": func(tag codec.Tag) []Piece {
			return []Piece{New().Snapshot(), {Format: format.Current, Data: encodeAll(unknown{&Idle{Sub: 1}, tag}, first)}}
		},
		"a field of a section": func(tag codec.Tag) []Piece {
			data := encodeAll(extended{(*namespaceSection)(first), tag}, &endSection{})
			return []Piece{{Format: format.Current, Snapshot: true, Data: data}}
		},
		"a section": func(tag codec.Tag) []Piece {
			data := encodeAll(unknown{&Idle{Sub: 1}, tag}, (*namespaceSection)(first), &endSection{})
			return []Piece{{Format: format.Current, Snapshot: true, Data: data}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			load := func(tag codec.Tag) (s *State, err error) {
				s = New()
				for _, piece := range pieces(tag) {
					err = errors.Join(err, s.Load(piece))
				}
				return s, err
			}
			s, err := load(free)
			check(t, err)
			wantSameState(t, s, stateAfter(t, first))
			if _, err := load(free | codec.MustUnderstand); !errors.Is(err, codec.ErrTooNew) {
				t.Errorf("got %v for what must be understood", err)
			}
		})
	}
}

func TestDecodingChecksNoPolicy(t *testing.T) {
	topicConfig := TopicConfig{Partitions: -3, DedupWindow: -5, Compaction: compact.Policy{Threshold: -5}}
	subscriptionConfig := SubscriptionConfig{Mode: 99, Workers: -1}
	if topicConfig.Check() == nil || subscriptionConfig.Check() == nil {
		t.Fatal("the configs are valid")
	}
	entries := []Entry{
		&ConfigureNamespace{Name: "t/n", Config: topicConfig},
		&CreateTopic{ID: 1, Name: "t/n/a", Partitions: 300},
		&ConfigureTopic{Topic: 1, Config: topicConfig},
		&Subscribe{ID: 400, Topic: 1, Name: "s", Config: subscriptionConfig},
	}
	fromEntries, fromSnapshot := New(), New()
	check(t, fromEntries.Load(Piece{Format: format.Current, Data: encodeAll(entries...)}))
	check(t, fromSnapshot.Load(fromEntries.Snapshot()))
	wantSameState(t, fromSnapshot, stateAfter(t, entries...))
}

func TestACutSnapshotNeverLoads(t *testing.T) {
	for _, version := range []format.Version{format.V1, format.Current} {
		data := stored(t, version, "snapshot")
		for size := range data {
			if New().Load(Piece{Format: version, Snapshot: true, Data: data[:size]}) == nil {
				t.Errorf("a snapshot of format %d loaded from %d of its %d bytes", version, size, len(data))
			}
		}
	}
}

func TestNoIDIsUsedTwice(t *testing.T) {
	for name, reuse := range map[string]func(*State){
		"topic":        func(s *State) { s.topics[4].ID = 1 },
		"partition":    func(s *State) { s.ledgers[3].ID = 2 },
		"subscription": func(s *State) { s.subs[6].ID = 5 },
		"survivors":    func(s *State) { s.ledgers[2].Survivors = Survivors{Stream: 5, Horizon: 1} },
		"a later one":  func(s *State) { s.ledgers[2].Survivors = Survivors{Stream: s.LastID + 1, Horizon: 1} },
	} {
		s := stateAfter(t, building[:12]...)
		if s.Apply(&Compact{Ledger: 2, Survivors: Survivors{Stream: 5, Horizon: 1}}) == nil {
			t.Fatal("a compaction took another ledger's stream")
		}
		reuse(s)
		if New().Load(s.Snapshot()) == nil {
			t.Errorf("%s: the snapshot loaded", name)
		}
	}
}

func TestEncodingAnAppendOrAnAckAllocatesNothing(t *testing.T) {
	body := []byte(strings.Repeat("x", 1000))
	entries := []Entry{
		&Append{Ledger: 2, First: 1 << 30, Count: 2, Bytes: 2000, Time: 1 << 60, Bodies: [][]byte{body, body}},
		&Ack{Sub: 6, Pos: cursor.Pos{Lane: 1, Seq: 1 << 30}, Before: 5},
		&UseKey{Topic: 1, Time: 1 << 60, Seq: 1},
		&Fail{Sub: 6, Attempts: cursor.Attempts{Count: 1, RetryAt: time.Unix(1<<30, 1)}},
	}
	buf := make([]byte, 0, 4096)
	enc := new(Encoder)
	for _, e := range entries {
		allocations := testing.AllocsPerRun(10, func() {
			*enc = NewEncoder(buf)
			enc.Add(e)
			enc.Bytes()
		})
		if allocations > 0 {
			t.Errorf("%T takes %v allocations", e, allocations)
		}
	}
}
