package avro_test

import (
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"

	"github.com/brock/brock/avro"
)

// BenchmarkTypedRoundTrip reports x-goavro, the cost of Encode and Decode over that
// of goavro alone with its native value ready made. The target is at most 2.
func BenchmarkTypedRoundTrip(b *testing.B) {
	type order struct {
		ID       int64
		Customer string
		Item     string
		Quantity int32
		Price    float64
		Paid     bool
		Placed   time.Time
		Note     *string
		Tags     []string
		Token    []byte
	}
	codec := valueOf(avro.NewCodec[order]())
	m := avro.Message[order]{Value: &order{
		1 << 40, "ann@example.com", "green tea, loose", 1200, 6.4, true,
		time.Unix(1_700_000_000, 0), new("leave at the door"), []string{"web", "gift"}, make([]byte, 16),
	}}
	plain := valueOf(goavro.NewCodec(codec.Schema()))
	native, _, err := plain.NativeFromBinary(valueOf(codec.Encode(m)).Payload)
	if err != nil {
		b.Fatal(err)
	}

	// Short turns let whatever else the machine is doing slow both alike.
	const turn = 200
	var typed, baseline time.Duration
	for b.Loop() {
		start := time.Now()
		for range turn {
			valueOf(codec.Decode(valueOf(codec.Encode(m))))
		}
		middle := time.Now()
		for range turn {
			if _, _, err := plain.NativeFromBinary(valueOf(plain.BinaryFromNative(make([]byte, 0, 64), native))); err != nil {
				b.Fatal(err)
			}
		}
		typed, baseline = typed+middle.Sub(start), baseline+time.Since(middle)
	}
	b.ReportMetric(float64(typed)/float64(b.N*turn), "ns/op")
	b.ReportMetric(float64(baseline)/float64(b.N*turn), "goavro-ns/op")
	b.ReportMetric(float64(typed)/float64(baseline), "x-goavro")
}
