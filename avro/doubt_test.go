package avro_test

import (
	"errors"
	"testing"

	"github.com/brock/brock"
	"github.com/brock/brock/avro"
)

func TestADerivedCodecWritesNothingThatValidationWouldRefuse(t *testing.T) {
	type empty struct{}
	type value struct {
		Text    string
		Counts  map[string]int
		Empties []empty
	}
	codec := valueOf(avro.NewCodec[value]())
	for name, v := range map[string]value{
		"a string that is not UTF-8": {Text: "\xff"},
		"a key that is not UTF-8":    {Counts: map[string]int{"\xff": 1}},
		"more than the budget":       {Empties: make([]empty, 200_000)},
	} {
		if _, err := codec.Encode(avro.Message[value]{Value: &v}); !errors.Is(err, brock.ErrSchema) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
