package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// visible returns text as one line that a terminal shows and does not obey: controls,
// bidi and other format characters, and bytes that are not UTF-8 become Go's escapes.
// A joiner stays where it is part of a word's spelling, as in Persian, or of an emoji.
func visible(text string) string {
	var out strings.Builder
	var previous rune
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		isShown := unicode.IsGraphic(r) || isJoiner(r) && takesJoiner(previous)
		previous = r
		if !isShown || r == utf8.RuneError && size == 1 {
			char = strings.Trim(strconv.QuoteToASCII(char), `"`)
		}
		out.WriteString(char)
		text = text[size:]
	}
	return out.String()
}

func isJoiner(r rune) bool { return r == '\u200c' || r == '\u200d' }

// takesJoiner is false in the scripts where a joiner could only make two different texts look the same.
func takesJoiner(r rune) bool {
	isWritten := unicode.In(r, unicode.Letter, unicode.Mark, unicode.So, unicode.Sk)
	return isWritten && r >= utf8.RuneSelf && !unicode.In(r, unicode.Latin, unicode.Greek, unicode.Cyrillic, unicode.Han)
}

// shorten cuts text to at most limit characters.
func shorten(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	end := 0
	for range limit - 1 {
		_, size := utf8.DecodeRuneInString(text[end:])
		end += size
	}
	return text[:end] + "…"
}

// oneLine puts the parts of a joined error side by side, without the library's own prefix.
func oneLine(err error) string {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok || errors.Join(joined.Unwrap()...).Error() != err.Error() {
		return strings.ReplaceAll(strings.TrimPrefix(err.Error(), "brock: "), ": brock: ", ": ")
	}
	var parts []string
	for _, part := range joined.Unwrap() {
		parts = append(parts, oneLine(part))
	}
	return strings.Join(parts, "; ")
}

// A jsonGuard passes JSON on with the same meaning, but escapes what visible would
// and JSON need not: DEL, the C1 controls and the format characters.
type jsonGuard struct {
	to      io.Writer
	partial []byte // the start of a character that the last write split
}

func (g *jsonGuard) Write(p []byte) (int, error) {
	in := append(g.partial, p...) //nolint:gocritic // what is left of in goes back to g.partial
	out := make([]byte, 0, len(in))
	for utf8.FullRune(in) {
		r, size := utf8.DecodeRune(in)
		if r == '\n' || unicode.IsGraphic(r) {
			out = utf8.AppendRune(out, r)
		} else {
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		}
		in = in[size:]
	}
	g.partial = append([]byte(nil), in...)
	if _, err := g.to.Write(out); err != nil {
		return 0, err
	}
	return len(p), nil
}
