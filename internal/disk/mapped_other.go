//go:build !linux

package disk

// OpenMapped is Open, since elsewhere than on Linux a sync need not flush what was written through a mapping.
func OpenMapped(path string) (File, error) { return Open(path) }
