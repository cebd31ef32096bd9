package main

import (
	"bytes"
	"io"
	"os"
	"strings"
)

// An auditFile stands for a database table with a unique key, which is the first word of each row.
// The last batch before a crash may come again, and the key keeps its rows from being written twice.
type auditFile struct {
	file   *os.File
	events map[string]bool
}

func openAuditFile(path string) *auditFile {
	file := must(os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600))
	text := must(io.ReadAll(file))

	// A crash may have cut the last row short. It will come again, so writing goes on from its start.
	wholeRows := text[:bytes.LastIndexByte(text, '\n')+1]
	check(file.Truncate(int64(len(wholeRows))))
	must(file.Seek(0, io.SeekEnd))

	a := &auditFile{file: file, events: map[string]bool{}}
	for row := range strings.Lines(string(wholeRows)) {
		a.events[eventOf(row)] = true
	}
	return a
}

func eventOf(row string) string {
	event, _, _ := strings.Cut(row, " ")
	return event
}

// write stores a batch with one sync.
func (a *auditFile) write(rows []string) error {
	var text strings.Builder
	for _, row := range rows {
		if !a.events[eventOf(row)] {
			text.WriteString(row + "\n")
		}
	}
	if _, err := a.file.WriteString(text.String()); err != nil {
		return err
	}
	for _, row := range rows {
		a.events[eventOf(row)] = true
	}
	return a.file.Sync()
}

func (a *auditFile) rowCount() int { return len(a.events) }

func (a *auditFile) close() { check(a.file.Close()) }
