package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

const (
	// headlineBytes is how much of a cause's first line decides its group.
	headlineBytes = 200
	// maxCountedGroups bounds a survey's memory. The letters of any further cause count as others.
	maxCountedGroups = 10_000
	maxShownGroups   = 20
	// variable stands for the part of a cause that differs from letter to letter.
	variable = "…"
)

// headlineOf returns the start of a cause as valid UTF-8, so that a client can send it back. It is never empty.
func headlineOf(cause string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(cause), "\n")
	line = strings.ToValidUTF8(line[:min(len(line), headlineBytes)], "\uFFFD")
	return cmp.Or(line, "(no cause)")
}

// patternOf returns a cause's headline without the words that hold a digit. Those are mostly IDs, addresses and times.
func patternOf(cause string) string {
	isInWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-_.", r) }
	var pattern strings.Builder
	for rest := headlineOf(cause); ; {
		digit := strings.IndexFunc(rest, unicode.IsDigit)
		if digit < 0 {
			return pattern.String() + rest
		}
		before, after := strings.TrimRightFunc(rest[:digit], isInWord), strings.TrimLeftFunc(rest[digit:], isInWord)
		word := rest[len(before) : len(rest)-len(after)]
		if !isStatusCode(before, word) {
			word = variable
		}
		pattern.WriteString(before)
		pattern.WriteString(word)
		rest = after
	}
}

// isStatusCode reports whether a word that holds a digit says what went wrong, and not to which message.
func isStatusCode(before, word string) bool {
	if len(word) != len("502") {
		return false
	}
	before = strings.ToLower(strings.TrimRight(before, " :="))
	return slices.ContainsFunc([]string{"http", "status", "code", "answered"}, func(lead string) bool { return strings.HasSuffix(before, lead) })
}

// A surveyor counts letters by their cause.
type surveyor struct {
	api.Survey
	groups map[string]*api.CauseGroup
	last   map[partition]uint64
}

// A partition is one of a dead-letter topic.
type partition struct {
	topic  string
	number int
}

func (s *surveyor) add(list *brock.DeadLetterList, d *brock.DeadRecord) {
	s.Count++
	if list.Redrivable {
		s.Redrivable++
	}
	in := partition{list.Topic, d.ID.Partition}
	s.last[in] = max(s.last[in], d.ID.Seq)

	// The headline is cloned where it is kept, or it would keep its whole message in memory.
	headline, pattern := headlineOf(d.Cause), patternOf(d.Cause)
	group := s.groups[pattern]
	if group == nil && len(s.groups) == maxCountedGroups {
		return
	}
	if group == nil {
		group = &api.CauseGroup{Pattern: strings.Clone(pattern), Label: strings.Clone(headline)}
		s.groups[group.Pattern] = group
	}
	if group.Label != headline {
		group.Label = group.Pattern
	}
	group.Count++
}

func (s *surveyor) result() api.Survey {
	largest := slices.SortedFunc(maps.Values(s.groups), func(a, b *api.CauseGroup) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Pattern, b.Pattern))
	})
	s.Groups = mapped(largest[:min(len(largest), maxShownGroups)], func(g *api.CauseGroup) api.CauseGroup { return *g })
	s.Others = s.Count
	for _, group := range s.Groups {
		s.Others -= group.Count
	}
	s.Through = []api.LetterID{}
	for in, seq := range s.last {
		s.Through = append(s.Through, api.LetterID{KeptOn: in.topic, ID: api.ID{Partition: in.number, Seq: seq}})
	}
	return s.Survey
}

func (s *server) causes(c *call) error {
	search, err := s.searchLetters(c, letterFilterOf(c))
	if err != nil {
		return err
	}
	// The lists are read one after another. Without one moment for all, a late letter of the
	// first could lie below the last match of the second, and be acted on without having been counted.
	heads, err := s.headsOf(c.ctx, search.lists)
	if err != nil {
		return err
	}
	survey := surveyor{groups: map[string]*api.CauseGroup{}, last: map[partition]uint64{}}
	for _, list := range search.lists {
		for d, err := range search.in(c.ctx, list, brock.ID{}) {
			if err != nil {
				return err
			}
			if d.ID.Seq <= heads[partition{list.Topic, d.ID.Partition}] {
				survey.add(list, &d)
			}
		}
	}
	return sendItem(c, survey.result())
}

// headsOf returns how far the dead-letter topics of some lists go now.
func (s *server) headsOf(ctx context.Context, lists []*brock.DeadLetterList) (map[partition]uint64, error) {
	heads := map[partition]uint64{}
	for _, list := range lists {
		if _, isKnown := heads[partition{list.Topic, 0}]; isKnown {
			continue
		}
		t, err := s.log.LookupTopic(ctx, list.Topic)
		if err != nil {
			return nil, err
		}
		for number, head := range t.Stats().Heads {
			heads[partition{list.Topic, number}] = head
		}
	}
	return heads, nil
}
