package browser

import (
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
)

const messageKeys = "#messages summary .key"

func TestBrowsingFromASequenceOrATime(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	s.publish("orders", numbered(130)[:100]...)
	between := time.Now().In(time.FixedZone("", 3*3600)).Format(time.RFC3339Nano)
	s.publish("orders", numbered(130)[100:]...)
	b := newTab(t, s)
	b.open(orders)
	b.count("#messages li", 20)
	b.click("#messages .below button")
	b.list(messageKeys, keysOf(61, 110)...)

	b.enter("#messages [name=from]", "7")
	b.list(messageKeys, keysOf(7, 56)...)
	b.press("#messages .next")
	b.list(messageKeys, keysOf(57, 106)...)
	b.press("#messages .previous")
	b.list(messageKeys, keysOf(7, 56)...)
	b.press("#messages .previous")
	b.list(messageKeys, keysOf(1, 50)...)

	b.enter("#messages [name=from]", between)
	b.list(messageKeys, keysOf(101, 130)...)
	b.enter("#messages [name=from]", "noon")
	b.see("#messages .problem", "Give a sequence")
	b.do(chromedp.Reload())
	b.see("#messages .problem", "Give a sequence")
	b.click("#messages .clear")
	b.enter("#messages [name=key]", "a-13")
	b.list(messageKeys, "A-13", "A-130")
}

func TestPagesOfAPartitionedTopicMissNothing(t *testing.T) {
	t.Parallel()
	s := newService(t, false)
	_, err := s.log.ConfigureTopic(t.Context(), "orders", brock.TopicConfig{Partitions: 3})
	check(t, err)
	s.publish("orders", numbered(120)...) // all have the same time
	b := newTab(t, s)
	b.open(orders + "?from=2000-01-01")
	b.count("#messages li", 50)
	seen := b.texts(messageKeys)
	for _, size := range []int{50, 20} {
		b.press("#messages .next")
		b.wait(`document.querySelectorAll('#messages li').length === %d && document.querySelector(%q).textContent !== %q`, size, messageKeys, seen[len(seen)-50])
		seen = append(seen, b.texts(messageKeys)...)
	}
	testkit.WantList(t, "keys", slices.Sorted(slices.Values(seen)), slices.Sorted(slices.Values(keysOf(1, 120)))...)

	b.enter("#messages [name=from]", "2:5")
	b.see("#messages [open] .id", "2:5")
}
