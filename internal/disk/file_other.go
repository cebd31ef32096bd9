//go:build !linux

package disk

import "os"

func syncData(f *os.File) error { return f.Sync() }

// Allocate makes a file take up size bytes of the disk.
func Allocate(f *os.File, size int64) error { return writeZeros(f, size) }

// DataEnd returns an offset past which a sparse file of that size is one hole.
func DataEnd(_ *os.File, size int64) int64 { return size }
