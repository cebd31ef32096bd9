package format

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/fault"
)

// A Label says what it takes to read a store or a backup. It is text:
//
//	brock format 2
//	feature schedules
//	checksum b3b4facc
//
// The label of format 1 is the first line alone.
type Label struct {
	Version  Version
	Features []Feature // sorted
}

// A Title is the start of a label's first line, and says what is labelled.
type Title string

// The titles.
const (
	StoreTitle  Title = "brock format "
	BackupTitle Title = "brock backup format "
)

// MaxLabelSize bounds a label, so that a reader can give up on something else early.
const MaxLabelSize = 4 << 10

const (
	featurePrefix  = "feature "
	checksumPrefix = "checksum "
)

// With returns a label of the current format that lists these features too.
func (l Label) With(features ...Feature) Label {
	all := slices.Concat(l.Features, features)
	slices.Sort(all)
	return Label{Version: Current, Features: slices.Compact(all)}
}

// Has reports whether the label lists a feature.
func (l Label) Has(feature Feature) bool { return slices.Contains(l.Features, feature) }

// Equal reports whether two labels say the same.
func (l Label) Equal(other Label) bool {
	return l.Version == other.Version && slices.Equal(l.Features, other.Features)
}

// Text returns the label as it is stored.
func (l Label) Text(title Title) string {
	text := fmt.Sprintf("%s%d\n", title, l.Version)
	if l.Version == V1 {
		return text
	}
	for _, feature := range l.Features {
		text += featurePrefix + string(feature) + "\n"
	}
	return text + checksumLine(text)
}

func checksumLine(text string) string {
	return fmt.Sprintf("%s%08x\n", checksumPrefix, codec.Checksum(0, []byte(text)))
}

// EndsLabel reports whether a line is the last of a label, for a reader that has more after it.
func EndsLabel(title Title, line string) bool {
	return line == Label{Version: V1}.Text(title) || strings.HasPrefix(line, checksumPrefix)
}

// ParseLabel decodes a label, whether or not this version can read what it describes.
// It reports false if the text is damaged, or is no label.
func ParseLabel(title Title, text string) (Label, bool) {
	lines := slices.Collect(strings.Lines(text))
	if len(lines) == 0 {
		return Label{}, false
	}
	version, ok := parseFirstLine(title, lines[0])
	if !ok {
		return Label{}, false
	}
	label := Label{Version: version}
	lastLine := lines[len(lines)-1]
	if version != V1 && version != Current {
		// Only the first line of another format is known. But if a checksum
		// follows and is wrong, then it was damage that changed the number.
		damaged := strings.HasPrefix(lastLine, checksumPrefix) && lastLine != checksumLine(strings.TrimSuffix(text, lastLine))
		return label, !damaged
	}
	for _, line := range lines {
		if name, ok := strings.CutPrefix(line, featurePrefix); ok {
			label.Features = append(label.Features, Feature(strings.TrimSuffix(name, "\n")))
		}
	}
	// Writing the label again checks the checksum and every other byte.
	return label, label.Text(title) == text
}

func parseFirstLine(title Title, line string) (Version, bool) {
	number, titled := strings.CutPrefix(line, string(title))
	number, ended := strings.CutSuffix(number, "\n")
	version, err := strconv.Atoi(number)
	return Version(version), titled && ended && err == nil
}

// Check returns fault.ErrInvalid unless this version can read what is labelled.
// The error calls that thing by the given name.
func (l Label) Check(name string) error {
	if l.Version != V1 && l.Version != Current {
		return fault.New(fault.ErrInvalid, "%s has format %d, and this version of brock reads formats %d and %d", name, l.Version, V1, Current)
	}
	var unknown []string
	for _, feature := range l.Features {
		if !known[feature] {
			unknown = append(unknown, strconv.Quote(string(feature)))
		}
	}
	if len(unknown) > 0 {
		return fault.New(fault.ErrInvalid, "%s %w, because it uses features that this one does not know: %s", name, codec.ErrTooNew, strings.Join(unknown, ", "))
	}
	return nil
}
