//go:build linux || darwin || freebsd

package disk

import "syscall"

// Free returns the bytes that an ordinary user may still write under dir.
func Free(dir string) (int64, error) {
	var stat syscall.Statfs_t
	err := syscall.Statfs(dir, &stat)
	if err == nil && stat.Blocks == 0 {
		err = syscall.ENOTSUP // a file system with no size of its own
	}
	return product(stat.Bavail, stat.Bsize), err
}

// product takes whichever integer types a system gives these fields.
func product[A, B int32 | uint32 | int64 | uint64](a A, b B) int64 { return int64(a) * int64(b) }
