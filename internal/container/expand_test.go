package container

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ulikunitz/xz"

	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/schema"
	"github.com/brock/brock/internal/testkit"
)

// Each of these files in testdata is the output of "seq 2000", piped through a command.
var toolOutputs = []struct{ name, compression, command string }{
	{"seq.bz2", bzip2Name, "bzip2"},
	{"seq-9.xz", xzName, "xz -9"},
	{"seq-blocks.xz", xzName, "xz -T2 --block-size=3000 --check=sha256"},
	{"seq-22.zst", Zstandard, "zstd --ultra -22"},
}

func seqOutput() string {
	var text strings.Builder
	for i := range 2000 {
		fmt.Fprintln(&text, i+1)
	}
	return text.String()
}

// readBlock returns the content of a stored block of that size, as a file gives it.
func readBlock(compression, stored string, size int) (string, error) {
	avsc := fmt.Sprintf(`{"type":"fixed","name":"F","size":%d}`, size)
	payloads, err := readPayloads(strings.NewReader(fileHeader(avsc, compression) + fileBlock(1, stored)))
	return strings.Join(payloads, ""), err
}

func TestTheUsualToolsOutputIsRead(t *testing.T) {
	want := seqOutput()
	for _, c := range toolOutputs {
		stored := fixture(c.name)
		if got, err := readBlock(c.compression, stored, len(want)); err != nil || got != want {
			t.Errorf("%s: read %d bytes, %v", c.command, len(got), err)
		}
		if got, err := readBlock(c.compression, stored+stored, 2*len(want)); err != nil || got != want+want {
			t.Errorf("%s, twice in one block: read %d bytes, %v", c.command, len(got), err)
		}
	}
}

func TestDamagedBlocksAreNeverMisread(t *testing.T) {
	want := seqOutput()
	for _, c := range testkit.Variants(t, toolOutputs) {
		stored := fixture(c.name)
		for at := range len(stored) {
			// The frames at both ends differ from byte to byte, and the middle does not.
			const frames = 28
			if at > frames && at < len(stored)-frames && at%97 != 0 {
				continue
			}
			_, err := readBlock(c.compression, stored[:at], len(want))
			if err == nil {
				t.Errorf("%s, cut to %d bytes: no error", c.command, at)
			}
			flipped := []byte(stored)
			flipped[at] ^= 0x10
			if got, err := readBlock(c.compression, string(flipped), len(want)); err == nil && got != want {
				t.Errorf("%s, with byte %d flipped: read %d other bytes", c.command, at, len(got))
			}
		}
	}
}

func xzStream(config xz.WriterConfig, content string) string {
	var stored bytes.Buffer
	config.DictCap = 64 << 10
	w := testkit.Must(config.NewWriter(&stored))
	testkit.Must(io.WriteString(w, content))
	return testkit.Must(&stored, w.Close()).String()
}

// withLargestDictionary makes a stream's first block ask for 4 GiB.
func withLargestDictionary(stream string) string {
	const size, propertyAt, largest = 12, 4, 40
	out := []byte(stream)
	header := out[xz.HeaderLen:][:size]
	header[propertyAt] = largest
	binary.LittleEndian.PutUint32(header[size-crc32.Size:], crc32.ChecksumIEEE(header[:size-crc32.Size]))
	return string(out)
}

func TestXZTakesOnlyTheDictionaryThatItNeeds(t *testing.T) {
	want := seqOutput()
	plain := xzStream(xz.WriterConfig{CheckSum: xz.CRC32}, want)
	stored := xzStream(xz.WriterConfig{NoCheckSum: true}, "") + plain + "\x00\x00\x00\x00" + withLargestDictionary(plain)
	used := testkit.AllocatedBy(func() {
		if got, err := readBlock(xzName, stored, 2*len(want)); err != nil || got != want+want {
			t.Errorf("read %d bytes, %v", len(got), err)
		}
	})
	if used > 4<<20 {
		t.Errorf("allocated %d bytes", used)
	}
}

func TestASmallZstandardBlockTakesNoWindow(t *testing.T) {
	stored, size := fixture("seq-22.zst"), len(seqOutput())
	if used := testkit.AllocatedBy(func() { testkit.Must(readBlock(Zstandard, stored, size)) }); used > 4<<20 {
		t.Errorf("allocated %d bytes", used)
	}
}

func TestBlocksPastALimitAreRefusedInLittleMemory(t *testing.T) {
	testkit.SkipIfShort(t, "it expands several blocks of 64 MiB")
	// These files in testdata hold one byte more than a block may, all zeros.
	for _, c := range []struct{ compression, stored, cause string }{
		{bzip2Name, fixture("zeros.bz2"), "64 MiB"},
		{xzName, fixture("zeros.xz"), "64 MiB"},
		{Zstandard, fixture("zeros.zst"), "64 MiB"},
		{Zstandard, "\x28\xb5\x2f\xfd\x00\x90\x01\x00\x00", "window passes the limit of 128 MiB"},
	} {
		used := testkit.AllocatedBy(func() {
			_, err := readBlock(c.compression, c.stored, 1)
			testkit.WantError(t, err, fault.ErrTooLarge, c.cause)
		})
		if used > 20<<20 {
			t.Errorf("%s: allocated %d bytes", c.compression, used)
		}
	}
}

func TestZstandardFilesRoundTrip(t *testing.T) {
	// Small and large blocks are expanded in different ways, so each follows the other.
	var payloads []string
	for _, repeats := range []int{300_000, 900_000} {
		payloads = append(payloads, withSize(strings.Repeat("large", repeats)))
		for i := range 10_000 {
			payloads = append(payloads, withSize(fmt.Sprint("value ", i)))
		}
	}
	file := writePayloads(t, `"string"`, Zstandard, payloads)
	got, err := readPayloads(bytes.NewReader(file))
	if err != nil || !slices.Equal(got, payloads) || len(file) > 100_000 {
		t.Errorf("read %d values from %d bytes, %v", len(got), len(file), err)
	}
}

func TestXZIsReadInEachKindOfChunk(t *testing.T) {
	// Noise is stored as it is, and a long run takes several compressed chunks.
	noise := make([]byte, 150_000)
	testkit.Must(rand.NewChaCha8([32]byte{}).Read(noise))
	want := seqOutput() + string(noise) + strings.Repeat("lamp ", testkit.Size(500_000, 20_000))
	got, err := readBlock(xzName, xzStream(xz.WriterConfig{}, want), len(want))
	if err != nil || got != want {
		t.Errorf("read %d of %d bytes, %v", len(got), len(want), err)
	}
}

func FuzzXZ(f *testing.F) {
	f.Add([]byte(fixture("seq-blocks.xz")))
	f.Add([]byte(xzStream(xz.WriterConfig{NoCheckSum: true}, "a")))
	f.Add([]byte(xzStream(xz.WriterConfig{NoCheckSum: true}, strings.Repeat("lamp ", 50))))
	f.Fuzz(func(t *testing.T, stored []byte) {
		once, err := expandXZ(nil, stored)
		if err != nil || len(once) > maxBlock/2 {
			return
		}
		twice, err := expandXZ(nil, slices.Concat(stored, stored))
		if err != nil || !bytes.Equal(twice, slices.Concat(once, once)) {
			t.Fatalf("it gives %d bytes once, but twice %d bytes and %v", len(once), len(twice), err)
		}
	})
}

func FuzzReader(f *testing.F) {
	for _, compression := range []string{NoCompression, Deflate, Snappy, Zstandard} {
		f.Add(fileHeader(`"int"`, compression) + fileBlock(2, compressed(compression, []byte("ab"))))
	}
	f.Add(fileHeader(`"int"`, xzName) + fileBlock(2, xzStream(xz.WriterConfig{}, "ab")))
	f.Add(fileHeader(`"int"`, bzip2Name) + fileBlock(int64(len(seqOutput())), fixture("seq.bz2")))
	f.Add(fileHeader(`{"type":"record","name":"R","fields":[{"name":"a-b","type":"int","default":null}]}`, "") + fileBlock(1, "a"))
	f.Fuzz(func(t *testing.T, file string) {
		r, err := NewReader(strings.NewReader(file))
		if err != nil {
			return
		}
		stored, err := schema.Parse(r.Schema.Text)
		testkit.Check(t, err)
		for range 100 {
			payload, err := r.Next()
			if err != nil {
				return
			}
			testkit.Check(t, stored.Validate(payload))
		}
	})
}
