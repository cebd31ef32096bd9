package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = "\ufeff"

// readTree reads one JSON value, with its numbers as they were spelled. It refuses
// what json.Unmarshal would silently lose: a repeated key, and text that is not Unicode.
func readTree(text []byte) (any, error) {
	text = bytes.TrimPrefix(text, []byte(byteOrderMark))
	if !utf8.Valid(text) {
		return nil, errors.New("the JSON is not UTF-8")
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("the JSON is empty")
	}
	r := treeReader{json.NewDecoder(bytes.NewReader(text))}
	r.UseNumber()
	tree, problem := r.value(0)
	if problem != nil {
		return nil, problem
	}
	if _, err := r.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("text follows the first JSON value")
	}
	return tree, checkSurrogates(text)
}

type treeReader struct{ *json.Decoder }

func (r treeReader) token() (json.Token, *pathError) {
	token, err := r.Token()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errorf("the JSON ends early")
	} else if err != nil {
		return nil, errorf("not JSON after byte %d: %v", r.InputOffset(), err)
	}
	return token, nil
}

func (r treeReader) value(depth int) (tree any, err *pathError) {
	token, err := r.token()
	switch {
	case token != json.Delim('[') && token != json.Delim('{'):
		return token, err
	case depth >= MaxDepth:
		return nil, errorf("the value is nested more than %d deep", MaxDepth)
	case token == json.Delim('['):
		tree, err = r.items(depth + 1)
	default:
		tree, err = r.members(depth + 1)
	}
	if err == nil {
		_, err = r.token()
	}
	return tree, err
}

func (r treeReader) items(depth int) ([]any, *pathError) {
	var items []any
	for r.More() {
		item, err := r.value(depth)
		if err != nil {
			return nil, err.in(indexStep(len(items)))
		}
		items = append(items, item)
	}
	return items, nil
}

func (r treeReader) members(depth int) (object, *pathError) {
	o := object{}
	for r.More() {
		token, err := r.token()
		if err != nil {
			return nil, err
		}
		key, _ := token.(string)
		if _, repeated := o[key]; repeated {
			return nil, errorf("the key is there twice").in(keyStep(key))
		}
		if o[key], err = r.value(depth); err != nil {
			return nil, err.in(keyStep(key))
		}
	}
	return o, nil
}

// checkSurrogates takes valid JSON, where each backslash starts a whole escape and a quote is still to come.
func checkSurrogates(text []byte) error {
	for i := 0; i < len(text); i++ {
		if text[i] != '\\' {
			continue
		}
		if first := escapedRune(text[i:]); utf16.IsSurrogate(first) {
			if utf16.DecodeRune(first, escapedRune(text[i+6:])) == utf8.RuneError {
				return fmt.Errorf("%s at byte %d is half of a surrogate pair", text[i:i+6], i)
			}
			i += 6
		}
		i++
	}
	return nil
}

// escapedRune returns the code of the \uXXXX that text starts with, or 0.
func escapedRune(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	code, _ := strconv.ParseUint(string(text[2:6]), 16, 16)
	return rune(code)
}

func indexStep(i int) string { return "[" + strconv.Itoa(i) + "]" }

func keyStep(key string) string {
	if len(key) <= maxName && validName(key) {
		return "." + key
	}
	return fmt.Sprintf("[%.100q]", key)
}
