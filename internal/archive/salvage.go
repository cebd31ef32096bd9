package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/crypt"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/datadir"
	"github.com/brock/brock/internal/diagnose"
	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/format"
	"github.com/brock/brock/internal/journal"
	"github.com/brock/brock/internal/keyset"
	"github.com/brock/brock/internal/progress"
	"github.com/brock/brock/internal/record"
	"github.com/brock/brock/internal/state"
	"github.com/brock/brock/internal/store"
)

// Report says what a salvage could not copy. The root package documents it.
type Report struct {
	Lost     []Loss
	Problems []string
}

// Loss is a range of messages that could not be read.
type Loss struct {
	Topic        string
	Partition    int
	Subscription string
	From, To     uint64
}

type salvage struct {
	unread error // why a chunk that may be whole could not be read

	Report
	dir   *datadir.Wreck
	wreck *store.Wreck

	state     *state.State
	position  uint64
	tails     map[uint64][]record.Chunk // each stream's messages that only the journal has
	schedules salvagedSchedules
	totals    map[uint64]record.Totals // of what has been copied of each stream
}

// Salvage copies what is readable of the store at from into a new one at to, which has the
// current format. The source may have either format, and is not changed. With keys, the new store is encrypted.
func Salvage(ctx context.Context, from, to string, keys *crypt.Keyring) (_ Report, err error) {
	if ctx == nil {
		return Report{}, fault.New(fault.ErrInvalid, "the context is nil")
	}
	dir, err := datadir.OpenWreck(from, keys)
	if err != nil {
		return Report{}, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	if dir.Holds(to) {
		return Report{}, fault.New(fault.ErrInvalid, "%s is inside the store to salvage", to)
	}

	s := salvage{dir: dir, tails: map[uint64][]record.Chunk{}, totals: map[uint64]record.Totals{}, schedules: newSalvagedSchedules()}
	meter := progress.Start(ctx, 2*disk.Usage(dir.StorePath())) // everything is read twice: to find it, and to copy it
	err = Build(to, keys, func(put Sink) (Image, error) { return s.run(ctx, meter, put) })
	if err != nil {
		return Report{}, err
	}
	meter.Finish()
	return s.Report, nil
}

func (s *salvage) run(ctx context.Context, meter *progress.Meter, put Sink) (_ Image, err error) {
	s.wreck, err = store.Scavenge(ctx, s.dir.StorePath(), s.dir.Cipher, meter.Add)
	if err != nil {
		return Image{}, err
	}
	mark, isNewest, err := s.loadState()
	if err != nil {
		return Image{}, err
	}
	if err := s.replay(mark); err != nil {
		return Image{}, err
	}
	if !isNewest {
		s.adoptStreams()
	}
	s.schedules.doubtsNames = len(s.Problems) > 0
	s.dropDamagedLayers()
	s.dropDamagedSurvivors()
	err = Walk(ctx, s.state, s.chunkToCopy, meter, func(stretch Stretch) error {
		if s.unread != nil {
			return s.unread
		}
		return put(stretch.ID, s.copy(stretch))
	})
	err = cmp.Or(err, s.unread)
	s.endLostSchedules()
	s.nameSchedulesAgain()
	return Image{State: s.state, Position: s.position, Features: s.features()}, err
}

// features returns those of the label, and those that the state shows, since the label may be damaged.
func (s *salvage) features() []format.Feature {
	label := s.dir.Label
	for _, t := range s.state.Topics {
		if t.Timetable != nil {
			label = label.With(format.Schedules)
		}
	}
	if len(s.state.Tokens) > 0 {
		label = label.With(format.Tokens)
	}
	return label.Features
}

func (s *salvage) problem(format string, args ...any) {
	s.Problems = append(s.Problems, fmt.Sprintf(format, args...))
}

// loadState takes the newest state that is whole, and reports whether that is the newest that there was.
// It fails only for a state that is not damaged and must not be passed over, such as one from a later version.
func (s *salvage) loadState() (mark journal.Mark, isNewest bool, err error) {
	checkpoints := s.wreck.Checkpoints()
	for _, number := range checkpoints {
		s.state = state.New()
		mark, err := s.wreck.Load(number, s.state.Load)
		if errors.Is(err, codec.ErrTooNew) || canBeMended(err) {
			return journal.Mark{}, false, err
		}
		if err != nil {
			continue
		}
		newest := max(checkpoints[0], s.dir.Checkpoint)
		if number < newest {
			s.problem("topics and cursors are as of checkpoint %d of %d; later changes, and the newest messages, may be lost", number, newest)
		} else if s.dir.Checkpoint == 0 {
			s.problem("the CHECKPOINT file is unreadable, so nothing shows that checkpoint %d was the last", number)
		}
		return mark, number == newest, nil
	}
	s.state = state.New()
	s.problem("no topics or cursors could be read")
	return journal.Closed(0), false, nil
}

// replay applies what it can of the journal, going on past frames that are lost.
// Like loadState, it fails only for what is not damaged.
func (s *salvage) replay(mark journal.Mark) error {
	s.position = mark.Position
	if mark.IsClosed() {
		return nil
	}
	segments, err := s.readSegments()
	if err != nil {
		return err
	}
	found := journal.Scavenge(segments, mark, s.dir.Cipher)
	if errors.Is(found.Lost, codec.ErrTooNew) {
		return found.Lost
	}
	if found.Lost != nil {
		s.problem("commits are lost, and may have held messages, acks or configs: %v", found.Lost)
	}
	s.position = found.Position
	leftOut := 0
	for _, frame := range found.Frames {
		err := state.Decode(mark.Format, frame, func(entry state.Entry) error {
			if !s.apply(entry) {
				leftOut++
			}
			return nil
		})
		if errors.Is(err, codec.ErrTooNew) {
			return fault.New(fault.ErrInvalid, "the journal in %s: %w", s.dir.Path, err)
		}
		if err != nil {
			leftOut++
		}
	}
	if leftOut > 0 {
		s.problem("%d changes in the journal depend on something that is lost, and were left out", leftOut)
	}
	return nil
}

func (s *salvage) readSegments() (segments [2][]byte, err error) {
	for i := range segments {
		data, err := os.ReadFile(s.dir.JournalPath(i))
		if canBeMended(err) {
			return segments, err
		}
		if err != nil {
			s.problem("the newest commits may be lost: %v", err)
		}
		segments[i] = data
	}
	return segments, nil
}

// canBeMended reports whether a read failed for a reason such as a permission or a limit. A salvage
// then fails, since another try would lose nothing. It does go on past what a failing disk cannot read.
func canBeMended(err error) bool {
	cause, fromSystem := diagnose.SystemCause(err)
	return fromSystem && cause != syscall.EIO
}

// apply reports whether an entry fits the state.
func (s *salvage) apply(entry state.Entry) bool {
	if end, ok := entry.(*state.EndSchedules); ok {
		s.makeRoomFor(end)
	}
	add, ok := entry.(*state.Append)
	if !ok {
		return s.state.Apply(entry) == nil
	}
	s.extend(add.Ledger, add.First-1)
	if s.state.Apply(add) != nil {
		return false
	}
	tail := s.tails[add.Ledger]
	for i, body := range add.Bodies {
		seq := add.First + uint64(i)
		last := len(tail) - 1
		if last < 0 || tail[last].Last+1 != seq || !tail[last].Fits(len(body)) {
			tail = append(tail, record.Chunk{From: seq})
		}
		tail[len(tail)-1].Add(record.Record{Seq: seq, Time: add.Time, Body: body})
	}
	s.tails[add.Ledger] = tail
	return true
}

// extend moves a ledger's head up to seq, for messages whose entries are lost.
func (s *salvage) extend(ledger, seq uint64) {
	l := s.state.Ledger(ledger)
	if l == nil || seq <= l.Head {
		return
	}
	// This is refused only for an impossible sequence, and then the head is better left alone.
	_ = s.state.Apply(&state.Append{Ledger: ledger, First: l.Head + 1, Count: seq - l.Head, Time: l.LastTime})
}

// adoptStreams makes room in an outdated state for the messages that came after it.
func (s *salvage) adoptStreams() {
	lastKnownID := s.state.LastID
	extents := s.wreck.Extents()
	for _, x := range extents {
		s.extend(x.Stream, x.To)
		s.state.LastID = max(s.state.LastID, x.Stream)
	}
	for _, x := range extents {
		if x.Stream <= lastKnownID {
			continue // its topic is known, or had been deleted
		}
		if s.isLayer(x) {
			continue // it has no messages
		}
		name := fmt.Sprintf("public/salvaged/stream-%d", x.Stream)
		switch {
		case !s.state.Adopt(name, x):
		case s.isScheduled(x):
			s.schedules.adopted[x.Stream] = true
			s.problem("scheduled messages of an unknown topic are in %s, with their due times as properties", name)
		default:
			s.problem("messages of an unknown topic are in %s", name)
		}
	}
}

func (s *salvage) isLayer(x record.Extent) bool {
	chunk, err := s.chunk(x.Stream, x.From)
	_, isBucket := keyset.RowsOf(&chunk)
	return err == nil && isBucket
}

// dropDamagedLayers leaves out each layer that is not whole. That loses no message.
func (s *salvage) dropDamagedLayers() {
	for _, stream := range s.state.Streams() {
		if stream.Ledger != nil {
			continue
		}
		if lost := s.unreadable(stream.ID, stream.To); lost.Len() == 0 {
			continue
		}
		if stream.KeySet.Kind == state.ScheduleNames {
			s.schedules.doubtsNames = true
		} else {
			s.problem("%s: some are lost, so a duplicate or an outdated message may get through", s.state.Describe(stream))
		}
		s.state.DropLayer(stream.KeySet, stream.ID)
	}
}

// dropDamagedSurvivors undoes each compaction whose result is damaged, if the partition's own
// messages can stand in for it: none has been trimmed, and undoing loses no message that a survivor still has.
func (s *salvage) dropDamagedSurvivors() {
	for _, stream := range s.state.Streams() {
		l := stream.Ledger
		if l == nil || stream.ID == l.ID || l.Floor > 0 {
			continue
		}
		lost := s.unreadable(stream.ID, stream.To)
		if lost.Len() == 0 {
			continue
		}
		onlyInSurvivors := s.unreadable(l.ID, stream.To)
		for from, to := range lost.Within(1, stream.To) {
			onlyInSurvivors.Remove(from, to)
		}
		if onlyInSurvivors.Len() == 0 {
			l.UndoCompaction()
		}
	}
}

// unreadable returns the sequences of a stream, from 1 to to, that are in no whole chunk.
func (s *salvage) unreadable(stream, to uint64) (lost cursor.Ranges) {
	for seq := uint64(1); seq <= to; {
		chunk, err := s.chunk(stream, seq)
		last := min(max(chunk.Last, seq), to)
		if err != nil {
			lost.Add(seq, last)
		}
		seq = last + 1
	}
	return lost
}

// chunk is the Source of a salvage. The journal's messages come first, and the wreck's chunks after.
func (s *salvage) chunk(stream, seq uint64) (record.Chunk, error) {
	tail := s.tails[stream]
	i := slices.IndexFunc(tail, func(c record.Chunk) bool { return c.Last >= seq })
	if i >= 0 && tail[i].From <= seq {
		return tail[i], nil
	}
	chunk, err := s.wreck.Chunk(stream, seq)
	if canBeMended(err) {
		s.unread = err
	}
	if err != nil && i >= 0 {
		chunk.Last = min(chunk.Last, tail[i].From-1) // the loss ends where the journal takes over
	}
	return chunk, err
}

// copy returns the new store's chunk for a stretch, which is empty where the stretch
// is lost. It keeps the state's counts true to what has been copied.
func (s *salvage) copy(stretch Stretch) record.Chunk {
	l := stretch.Ledger
	if l == nil {
		return stretch.Chunk // a layer that is still there is whole
	}
	isSurvivors := stretch.ID != l.ID
	totals, begun := s.totals[stretch.ID]
	if !begun && !isSurvivors {
		totals.Bytes = l.FloorBytes
	}
	source := stretch.Chunk
	if stretch.Lost != nil {
		s.lose(stretch)
		source = record.Chunk{}
	}
	chunk := record.Chunk{From: stretch.From, Before: totals}
	for i := source.Search(stretch.From); i < source.Search(stretch.To+1); i++ {
		r := withKnownSchema(l, source.At(i))
		if l.Scheduled {
			var isWanted bool
			if r, isWanted = s.schedules.keep(l.Topic, r); !isWanted {
				continue
			}
		}
		head, _ := r.Head() // Walk has checked it, and only a partition needs it
		chunk.Add(r)
		totals.Add(r, head)
		l.LastTime = max(l.LastTime, r.Time)
	}
	chunk.Last = stretch.To
	s.totals[stretch.ID] = totals
	if isSurvivors {
		l.Survivors.Totals = totals
	} else {
		l.Bytes = totals.Bytes
	}
	return chunk
}

// withKnownSchema takes the version off a message whose schema is lost.
func withKnownSchema(l *state.Ledger, r record.Record) record.Record {
	m, err := r.Message()
	if l.IsPartition() && err == nil && m.SchemaVersion > len(l.Topic.Schemas()) {
		m.SchemaVersion = 0
		r.Body = record.AppendBody(nil, &m)
	}
	return r
}

func (s *salvage) lose(stretch Stretch) {
	l := stretch.Ledger
	if l.Scheduled {
		return // endLostSchedules counts those of them that were still pending
	}
	loss := Loss{Topic: l.Topic.Name, From: stretch.From, To: stretch.To}
	if l.Owner != nil {
		loss.Subscription = l.Owner.Name
	} else {
		loss.Partition = l.Lane
	}
	s.Lost = append(s.Lost, loss)
}
