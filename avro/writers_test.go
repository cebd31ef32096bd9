package avro

import (
	"strings"
	"sync"
	"testing"

	"github.com/brock/brock"
)

func TestWriterCacheIsBounded(t *testing.T) {
	t.Parallel()
	for padding, count := range map[int]int{0: 3 * maxWriters, 900_000: 6} {
		c, err := ParseCodec[int](`"long"`)
		if err != nil {
			t.Fatal(err)
		}
		var wg sync.WaitGroup
		for i := range 2 * count {
			wg.Go(func() {
				v, err := c.Decode(brock.Message{Schema: `"int"` + strings.Repeat(" ", padding+i/2), Payload: []byte{6}})
				if err != nil || *v != 3 {
					t.Error(v, err)
				}
			})
		}
		wg.Wait()
		held := 0
		for text := range c.writers.resolvers {
			held += len(text)
		}
		if n := len(c.writers.resolvers); n == 0 || n > maxWriters || held > maxWriterBytes || held != c.writers.bytes {
			t.Errorf("it holds %d schemas of %d bytes, and counts %d bytes", n, held, c.writers.bytes)
		}
	}
}
