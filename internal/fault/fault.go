// Package fault holds the sentinel errors, so that every layer can return them
// and the root package need not translate.
package fault

import (
	"errors"
	"fmt"
)

// The root package exports and documents these.
var (
	ErrClosed      = errors.New("brock: closed")
	ErrLocked      = errors.New("brock: locked")
	ErrNotFound    = errors.New("brock: not found")
	ErrInvalid     = errors.New("brock: invalid")
	ErrTooLarge    = errors.New("brock: too large")
	ErrBusy        = errors.New("brock: busy")
	ErrBacklogFull = errors.New("brock: topic backlog cap reached")
	ErrSchema      = errors.New("brock: schema")
	ErrDiskFull    = errors.New("brock: disk full")
	ErrCorrupt     = errors.New("brock: corrupt")
	ErrKey         = errors.New("brock: key")
	ErrReadOnly    = errors.New("brock: read-only")
)

// Only a caller in another process meets these. Package remote exports and documents them.
var (
	ErrUnauthorized = errors.New("unauthorized")
	ErrForbidden    = errors.New("forbidden")
)

// New returns an error that matches kind and goes on to name the cause.
func New(kind error, format string, args ...any) error {
	return fmt.Errorf("%w: %w", kind, fmt.Errorf(format, args...))
}

// Unlimited is the value that turns a limit off.
const Unlimited = -1

// CheckLimit refuses a config field that is negative but not Unlimited.
func CheckLimit[T ~int | ~int64](field string, v T) error {
	if v < Unlimited {
		return New(ErrInvalid, "%s is %v; use a positive value, 0 for the default, or Unlimited", field, v)
	}
	return nil
}

// CheckFinite refuses a negative value in a config field that cannot be Unlimited.
func CheckFinite[T ~int | ~int64](field string, v T) error {
	if v < 0 {
		return New(ErrInvalid, "%s is %v; use a positive value, or 0 for the default", field, v)
	}
	return nil
}
