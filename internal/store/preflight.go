package store

// Badger trusts its files. Given damaged ones it panics on goroutines of its
// own, or deletes what it does not understand and opens. So they are checked first.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/fb"
	"github.com/dgraph-io/badger/v4/table"

	"github.com/brock/brock/internal/disk"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/record"
)

const (
	discardFile = "DISCARD"
	discardSize = 1 << 20
	// spareDescriptors is what Badger may open beyond the files that it finds.
	spareDescriptors = 8
)

func (s *Store) preflight() error {
	if s.witness.Checkpoint == 0 {
		// Nothing was ever committed, and an interrupted creation may not open.
		if err := errors.Join(disk.RemoveAll(s.path), os.Mkdir(s.path, disk.DirMode)); err != nil {
			return err
		}
		return disk.AwaitDescriptors(s.path, spareDescriptors)
	}
	if err := s.undoMerge(); err != nil {
		return err
	}
	if err := s.checkTables(); err != nil {
		return err
	}
	entries, err := disk.ReadDir(s.path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := s.tidy(entry); err != nil {
			return err
		}
	}
	if err := s.shieldValueLog(); err != nil {
		return err
	}
	// Badger exits the process if it cannot open one of its files.
	return disk.AwaitDescriptors(s.path, len(entries)+spareDescriptors)
}

// tidy removes a file that Badger would trip over and that holds nothing: a log
// that a kill caught between creating and sizing, or statistics that are cut short.
func (s *Store) tidy(entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	ext := filepath.Ext(entry.Name())
	if (ext == ".mem" || ext == ".vlog") && info.Size() < logHeaderSize || entry.Name() == discardFile && info.Size()%discardSize != 0 {
		return os.Remove(filepath.Join(s.path, entry.Name()))
	}
	return nil
}

func (s *Store) readManifest() (manifest badger.Manifest, err error) {
	path := filepath.Join(s.path, badger.ManifestFilename)
	f, err := disk.OpenFile(path, os.O_RDONLY)
	if err == nil {
		manifest, _, err = badger.ReplayManifestFile(f, 0, s.options())
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		err = damaged(path, err)
	}
	return manifest, err
}

// newestTable returns the highest number that the manifest lists, which only ever goes up.
func (s *Store) newestTable() (newest uint64, err error) {
	manifest, err := s.readManifest()
	for id := range manifest.Tables {
		newest = max(newest, id)
	}
	return max(newest, s.witness.Table), err
}

// checkTables checks that the manifest is no older than the witness, and each table that it lists.
func (s *Store) checkTables() error {
	manifest, err := s.readManifest()
	if err != nil {
		return err
	}
	var newest uint64
	for id := range manifest.Tables {
		newest = max(newest, id)
		path := table.NewFilename(id, s.path)
		data, err := disk.ReadFile(path)
		if err == nil && !tableIsWhole(data) {
			err = errChecksum
		}
		if err != nil {
			return damaged(path, err)
		}
	}
	if newest < s.witness.Table {
		return damaged(filepath.Join(s.path, badger.ManifestFilename), fmt.Errorf("ends at table %d, but %d was stored", newest, s.witness.Table))
	}
	return nil
}

// damaged blames a file, unless the system was unable to read it at all.
func damaged(path string, err error) error {
	if _, system := errors.AsType[*fs.PathError](err); system && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return fault.New(fault.ErrCorrupt, "%s: %w", path, err)
}

// tableIsWhole checks a table's index and each of its blocks. A table is its
// blocks, the index, the index's length, and a checksum of the index.
func tableIsWhole(data []byte) bool {
	rest, sum := cutTrailer(data)
	blocks, rawIndex := cutTrailer(rest)
	if len(rawIndex) == 0 || !sumMatches(rawIndex, sum) {
		return false
	}
	index := fb.GetRootAsTableIndex(rawIndex, 0)
	for i := range index.OffsetsLength() {
		var at fb.BlockOffset
		index.Offsets(&at, i)
		end := uint64(at.Offset()) + uint64(at.Len())
		if end > uint64(len(blocks)) {
			return false
		}
		if block, sum := cutTrailer(blocks[at.Offset():end]); len(block) == 0 || !sumMatches(block, sum) {
			return false
		}
	}
	return true
}

// cutTrailer splits off the part whose length the last four bytes give.
func cutTrailer(b []byte) (rest, trailer []byte) {
	end := len(b) - 4
	if end < 0 || int64(binary.BigEndian.Uint32(b[end:])) > int64(end) {
		return nil, nil
	}
	start := end - int(binary.BigEndian.Uint32(b[end:]))
	return b[:start], b[start:end]
}

// sumMatches compares with a protobuf whose second field, left out if zero, is a CRC-32C.
func sumMatches(data, encoded []byte) bool {
	sum := record.Checksum(0, data)
	return sum == 0 && len(encoded) == 0 || bytes.Equal(encoded, binary.AppendUvarint([]byte{2 << 3}, uint64(sum)))
}

// shieldValueLog puts an empty value log after the last. Badger cuts its last one
// at the first damaged entry, which would take every later chunk of every topic with it.
func (s *Store) shieldValueLog() error {
	logs, err := valueLogs(s.path)
	if err != nil || len(logs) == 0 {
		return err
	}
	last := logs[len(logs)-1]
	// After a crash it is still twice its nominal size, and all zeros past its end.
	if info, err := os.Stat(valueLogPath(s.path, last)); err == nil && info.Size() == 2*valueLogSize {
		used, err := usedSize(valueLogPath(s.path, last))
		if err == nil {
			err = os.Truncate(valueLogPath(s.path, last), used)
		}
		if err != nil {
			return err
		}
	}
	return disk.WriteFile(valueLogPath(s.path, last+1), make([]byte, logHeaderSize))
}

// usedSize returns a size past which a file holds only zeros, with room for an entry that ends in some.
func usedSize(path string) (size int64, err error) {
	f, err := disk.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	block, zeros := make([]byte, 64<<10), make([]byte, 64<<10)
	for end := disk.DataEnd(f, info.Size()); end > 0; end -= int64(len(block)) {
		n := min(end, int64(len(block)))
		if _, err := f.ReadAt(block[:n], end-n); err != nil {
			return 0, err
		}
		if !bytes.Equal(block[:n], zeros[:n]) {
			size = end - n + int64(len(bytes.TrimRight(block[:n], "\x00")))
			break
		}
	}
	return min(size+64, info.Size()), nil
}

// Verify checks the files that Open would, and both copies of the stored state. It passes on the state as Load does.
func (s *Store) Verify(snapshot, changes func([]byte) error) error {
	return s.guard(func() error {
		if err := s.checkTables(); err != nil {
			return err
		}
		for mirror := range uint64(copies) {
			if _, err := s.readRootCopy(mirror); err != nil {
				return damaged(s.path, fmt.Errorf("copy %d of the root record %w", mirror+1, err))
			}
		}
		return s.root.load(s.path, func(k key) (page []byte, err error) {
			for mirror := uint64(0); mirror < copies && err == nil; mirror++ {
				page, err = s.get(k.mirrored(mirror))
			}
			return page, err
		}, snapshot, changes)
	})
}
