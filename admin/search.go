package admin

import (
	"bytes"
	"strconv"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

// A needle is text to look for in any case. An empty one is found everywhere.
type needle []byte

func needleOf(text api.Text) needle { return foldCase([]byte(text)) }

// foldCase also turns each byte that is not UTF-8 into U+FFFD, so a search cannot tell such bytes apart.
func foldCase(text []byte) []byte { return bytes.ToLower(text) }

func (n needle) isIn(text []byte) bool { return len(n) == 0 || bytes.Contains(foldCase(text), n) }

// A matcher is an [api.Search] that is ready to be tried on many messages.
type matcher struct {
	wholeKey     string
	key, payload needle
	avro         *view
}

func searchOf(c *call) api.Search {
	return api.Search{Key: api.Text(c.query.Get("key")), KeyContains: api.Text(c.query.Get("keyContains")), Payload: api.Text(c.query.Get("payload"))}
}

func newMatcher(search api.Search) *matcher {
	return &matcher{
		wholeKey: string(search.Key),
		key:      needleOf(search.KeyContains),
		payload:  needleOf(search.Payload),
		avro:     newView(api.View{JSON: true}),
	}
}

// matches looks at an Avro payload as the JSON that an operator is shown.
func (m *matcher) matches(msg *brock.Message) bool {
	if m.wholeKey != "" && msg.Key != m.wholeKey || !m.key.isIn([]byte(msg.Key)) {
		return false
	}
	return m.payload.isIn(msg.Payload) || m.payload.isIn(m.avro.json(*msg))
}

// A meter tells a client that has asked for it how far a search has come. It also sends what has been found so far.
type meter struct {
	call     *call
	wanted   bool
	progress api.Progress
	last     time.Time
}

// newMeter reads the parameter progress.
func newMeter(c *call) *meter {
	return &meter{call: c, wanted: param(c, "progress", false, strconv.ParseBool), last: time.Now()}
}

// step follows a look at one message.
func (m *meter) step() {
	m.progress.Done++
	if m.wanted && time.Since(m.last) >= progressEvery {
		m.last = time.Now()
		m.call.report(m.progress)
	}
}
