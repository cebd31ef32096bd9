package main

import (
	"bytes"
	"io"
	"iter"
	"os"
	"strings"

	"github.com/brock/brock/internal/api"
)

// A jsonList prints what printJSON would for a document that ends with a list, but takes the list's
// items one at a time. If it is never ended, what it has printed is not JSON, so no script takes that for the whole.
type jsonList[T any] struct {
	out io.Writer
	// The document is opening, the items, and closing. Those two include the list's brackets.
	opening, closing string
	indent           string // of the line on which the list opens
	items            int
}

// newJSONList is given the document with an empty list. It prints nothing yet.
func newJSONList[T, Document any](empty Document) (*jsonList[T], error) {
	text, err := indented(empty, "")
	if err != nil {
		return nil, err
	}
	middle := bytes.LastIndex(text, []byte("[]")) + 1
	opening := string(text[:middle])
	line := opening[strings.LastIndexByte(opening, '\n')+1:]
	return &jsonList[T]{
		out:     &jsonGuard{to: os.Stdout},
		opening: opening,
		closing: string(text[middle:]) + "\n",
		indent:  strings.TrimSuffix(line, strings.TrimLeft(line, " ")),
	}, nil
}

func (l *jsonList[T]) add(item T) error {
	indent := l.indent + jsonIndent
	text, err := indented(item, indent)
	if err != nil {
		return err
	}
	before := ","
	if l.items == 0 {
		before = l.opening
	}
	l.items++
	if _, err := io.WriteString(l.out, before+"\n"+indent); err != nil {
		return err
	}
	_, err = l.out.Write(text)
	return err
}

func (l *jsonList[T]) end() error {
	before := "\n" + l.indent
	if l.items == 0 {
		before = l.opening
	}
	_, err := io.WriteString(l.out, before+l.closing)
	return err
}

// printJSONList prints the items as they come, as one JSON array.
func printJSONList[T any](items iter.Seq2[T, error]) (shown int, err error) {
	out, err := newJSONList[T]([]T{})
	if err != nil {
		return 0, err
	}
	for item, err := range items {
		if err == nil {
			err = out.add(item)
		}
		if err != nil {
			return shown, err
		}
		shown++
	}
	return shown, out.end()
}

// indented returns a value as JSON, with a prefix on each line after the first and no line break at the end.
func indented[T any](value T, prefix string) ([]byte, error) {
	var text bytes.Buffer
	e := api.NewEncoder(&text)
	e.SetIndent(prefix, jsonIndent)
	err := e.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}
