package fault

import "errors"

// codes name the sentinels on a wire. The first that an error matches is its code.
var codes = []struct {
	code string
	err  error
}{
	{"unauthorized", ErrUnauthorized},
	{"forbidden", ErrForbidden},
	{"read-only", ErrReadOnly},
	{"not-found", ErrNotFound},
	{"too-large", ErrTooLarge},
	{"schema", ErrSchema},
	{"invalid", ErrInvalid},
	{"busy", ErrBusy},
	{"backlog-full", ErrBacklogFull},
	{"disk-full", ErrDiskFull},
	{"closed", ErrClosed},
	{"corrupt", ErrCorrupt},
}

// A CodedError is an error as it goes to another process. It matches the sentinel that its Code stands for.
type CodedError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Coded returns the form of err that can be sent.
func Coded(err error) *CodedError {
	for _, c := range codes {
		if errors.Is(err, c.err) {
			return &CodedError{c.code, err.Error()}
		}
	}
	return &CodedError{"internal", err.Error()}
}

func (e *CodedError) Error() string { return e.Message }

func (e *CodedError) Unwrap() error {
	for _, c := range codes {
		if c.code == e.Code {
			return c.err
		}
	}
	return nil
}

// IsAny reports whether err matches one of the kinds.
func IsAny(err error, kinds ...error) bool {
	for _, kind := range kinds {
		if errors.Is(err, kind) {
			return true
		}
	}
	return false
}
