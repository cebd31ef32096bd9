package msgfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// eachMember visits the members of one JSON object, repeated names included, which json.Unmarshal would hide.
func eachMember(object []byte, visit func(name string, value json.RawMessage) error) error {
	dec := json.NewDecoder(bytes.NewReader(object))
	if _, err := dec.Token(); err != nil {
		return syntaxError(err, object)
	}
	for dec.More() {
		var value json.RawMessage
		token, err := dec.Token()
		if err == nil {
			err = dec.Decode(&value)
		}
		if err != nil {
			return syntaxError(err, object[dec.InputOffset():])
		}
		name, _ := token.(string)
		if err := visit(name, value); err != nil {
			return err
		}
	}
	if _, err := dec.Token(); err != nil {
		return syntaxError(err, object[dec.InputOffset():])
	}
	if rest := bytes.TrimSpace(object[dec.InputOffset():]); len(rest) > 0 {
		return invalid("%.40q follows the message; put one JSON object on each line, and nothing else", rest)
	}
	return nil
}

func syntaxError(err error, rest []byte) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return invalid("the object does not end on its line, so the file is cut short or pretty-printed; `jq -c .` puts each object on one line")
	}
	return invalid("not JSON at %.40q: %v", rest, err)
}

// LoneSurrogate returns the first \u escape that is half of a pair, which package json would turn into U+FFFD.
func LoneSurrogate(text []byte) []byte {
	const size = len(`\u0000`)
	escaped := func(b []byte) rune {
		if len(b) < size || b[0] != '\\' || b[1] != 'u' {
			return 0
		}
		code, _ := strconv.ParseUint(string(b[2:size]), 16, 16) // the JSON decoder reports bad digits
		return rune(code)
	}
	for {
		at := bytes.IndexByte(text, '\\')
		if at < 0 {
			return nil
		}
		text = text[at:]
		switch first := escaped(text); {
		case !utf16.IsSurrogate(first):
			text = text[min(2, len(text)):]
		case utf16.DecodeRune(first, escaped(text[size:])) == unicode.ReplacementChar:
			return text[:size]
		default:
			text = text[2*size:]
		}
	}
}

func compact(value []byte) ([]byte, error) {
	out := bytes.NewBuffer(make([]byte, 0, len(value)))
	err := json.Compact(out, value)
	return out.Bytes(), err
}

// isCompactJSON reports whether reading b as a line's payload would give b.
func isCompactJSON(b []byte) bool {
	out, err := compact(b)
	return err == nil && len(out) == len(b) && utf8.Valid(b) && LoneSurrogate(b) == nil
}

func isNull(value []byte) bool { return string(value) == "null" }
