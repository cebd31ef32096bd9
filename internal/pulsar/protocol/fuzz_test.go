package protocol

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"slices"
	"testing"
)

// sendFrame has no checksum, which lets a mutated one get as far as its messages. Like all frames here, it lacks its leading size.
func sendFrame(packed []byte, metadata func(*writer)) []byte {
	return append(sendCommand(), sendContent(packed, metadata)...)
}

func sendCommand() []byte {
	return frameOf(kindSend, func(w *writer) { w.uint(1, 1); w.uint(2, 7) })[SizeBytes:]
}

func sendContent(packed []byte, metadata func(*writer)) []byte {
	var w writer
	start := w.openSized()
	w.text(1, "shop")
	w.uint(2, 7)
	metadata(&w)
	w.closeSized(start)
	return append(w.buf, packed...)
}

func checksummedSendFrame(packed []byte, metadata func(*writer)) []byte {
	content := sendContent(packed, metadata)
	frame := binary.BigEndian.AppendUint16(sendCommand(), checksumMagic)
	return append(binary.BigEndian.AppendUint32(frame, crc32.Checksum(content, castagnoli)), content...)
}

func compressedAs(how compression, declared int) func(*writer) {
	return func(w *writer) {
		w.uint(8, uint64(how))
		w.int(9, int64(declared))
	}
}

func validSends() (frames [][]byte) {
	messages := []Message{
		{Key: "k", OrderingKey: "o", Payload: []byte("an order"), Properties: map[string]string{"a": "b"}},
		{Key: "\xff", Payload: []byte("an order")},
		{},
	}
	var batch writer
	for _, m := range messages {
		start := batch.openSized()
		m.fields(&batch, &asInBatch)
		batch.int(3, int64(len(m.Payload)))
		batch.bool(9, m.Payload == nil)
		batch.closeSized(start)
		batch.buf = append(batch.buf, m.Payload...)
	}
	for _, c := range append([]codec{{"none", uncompressed, slices.Clone[[]byte]}}, codecs...) {
		asBatch := func(w *writer) {
			compressedAs(c.how, len(batch.buf))(w)
			w.int(11, int64(len(messages)))
		}
		alone := func(w *writer) {
			compressedAs(c.how, len(messages[0].Payload))(w)
			messages[0].fields(w, &asWhole)
		}
		frames = append(frames, sendFrame(c.pack(batch.buf), asBatch), checksummedSendFrame(c.pack(batch.buf), asBatch), sendFrame(c.pack(messages[0].Payload), alone))
	}
	return frames
}

// validCommands has one of each kind but a send.
func validCommands() (frames [][]byte) {
	const topic = "persistent://public/default/orders"
	id, schema := MessageID{Ledger: 3, Entry: 4}, (&Schema{Name: "order", Type: SchemaAvro, Data: `"string"`, Properties: map[string]string{"a": "b"}}).Encode()
	none := func(*writer) {}
	twoNumbers := func(w *writer) { w.uint(1, 1); w.uint(2, 2) }
	ofTopic := func(w *writer) { w.text(1, topic); w.uint(2, 1) }
	commands := map[kind]func(*writer){
		kindPing: none, kindPong: none, kindLookup: ofTopic, kindPartitions: ofTopic,
		kindCloseProducer: twoNumbers, kindFlow: twoNumbers, kindLastID: twoNumbers, kindUnsubscribe: twoNumbers, kindCloseConsumer: twoNumbers,
		kindConsumerStats: twoNumbers, kindNewTransaction: twoNumbers, kindConnectCoordinator: twoNumbers, kindWatchTopics: twoNumbers, kindCloseTopicWatch: twoNumbers,

		kindConnect:   func(w *writer) { w.text(1, "client"); w.text(3, "secret"); w.uint(4, Version); w.text(5, "token") },
		kindTopics:    func(w *writer) { w.uint(1, 1); w.text(2, "public/default") },
		kindGetSchema: func(w *writer) { w.uint(1, 1); w.text(2, topic); w.schemaVersion(3, 1) },
		kindAddSchema: func(w *writer) { w.uint(1, 1); w.text(2, topic); w.text(3, schema) },
		kindProducer:  func(w *writer) { ofTopic(w); w.uint(3, 2); w.pair(6, "a", "b"); w.text(7, schema) },
		kindAck:       func(w *writer) { w.uint(1, 1); w.uint(2, 0); w.messageID(3, id); w.uint(8, 2) },
		kindRedeliver: func(w *writer) { w.uint(1, 1); w.messageID(2, id) },
		kindSeek:      func(w *writer) { twoNumbers(w); w.messageID(3, id) },
		kindSubscribe: func(w *writer) {
			w.text(1, topic)
			w.text(2, "billing")
			w.uint(3, uint64(KeyShared))
			w.uint(4, 1)
			w.uint(5, 2)
			w.messageID(9, id)
			w.text(12, schema)
			meta := w.open(17)
			hashes := w.open(3)
			twoNumbers(w)
			w.close(hashes)
			w.close(meta)
		},
	}
	for _, k := range slices.Sorted(maps.Keys(commands)) {
		frames = append(frames, frameOf(k, commands[k])[SizeBytes:])
	}
	return frames
}

// readAll reads a frame as the server does, and checks that its messages are no more than it has declared.
func readAll(tb testing.TB, x *Expander, frame []byte) error {
	tb.Helper()
	request, err := Decode(frame)
	send, isSend := request.(*Send)
	if err != nil || !isSend {
		return err
	}
	envelope, err := send.Open()
	if err != nil || envelope.ExpandedBytes > mostExpanded {
		return err
	}
	count, size, most := 0, 0, envelope.ExpandedBytes
	if envelope.compression == uncompressed {
		most = len(frame)
	}
	err = envelope.Each(x, func(m *Message) { count, size = count+1, size+len(m.Payload) })
	if size > most || count > envelope.Count || err == nil && count != envelope.Count {
		tb.Errorf("got %d messages in %d bytes, but it declares %d in %d", count, size, envelope.Count, most)
	}
	return err
}

func FuzzFrame(f *testing.F) {
	x := newTestExpander(f)
	for _, frame := range append(validCommands(), validSends()...) {
		if err := readAll(f, x, frame); err != nil {
			f.Fatalf("the seed %q is not valid: %v", frame, err)
		}
		f.Add(frame)
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		if err := readAll(t, x, frame); err != nil && !errors.Is(err, ErrMalformed) && !errors.Is(err, ErrChecksum) {
			t.Errorf("got %v, want ErrMalformed or ErrChecksum", err)
		}
	})
}

func TestAnyFlippedBitUnderTheChecksumIsFound(t *testing.T) {
	const magicBytes = 2
	x, frame := newTestExpander(t), checksummedSendFrame([]byte("an order"), func(*writer) {})
	for bit := 8 * (len(sendCommand()) + magicBytes); bit < 8*len(frame); bit++ {
		damaged := slices.Clone(frame)
		damaged[bit/8] ^= 1 << (bit % 8)
		if err := readAll(t, x, damaged); !errors.Is(err, ErrChecksum) {
			t.Errorf("bit %d: got %v, want ErrChecksum", bit, err)
		}
	}
}
