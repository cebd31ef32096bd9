// Package format says which stored formats and features this version can read,
// and holds the two wrappers that announce them: the label of a store or a
// backup, and the envelope around stored bytes. It is pure.
package format

// A Version is the number of a stored format.
type Version int

const (
	// V1 is still read, and never written.
	V1 Version = 1
	// Current is the format that is written.
	Current Version = 2
)

// A Feature is the name of something optional in the current format, which a
// version of brock must know in order to open a store that has used it.
type Feature string

// known is filled while packages are initialized, and only read after that.
var known = map[Feature]bool{}

// Schedules is used by a store that has had a message scheduled.
var Schedules = DeclareFeature("schedules")

// Tokens is used by a store that has had a token.
var Tokens = DeclareFeature("tokens")

// Encryption is used by a store or a backup that was made with a key. Unlike other features, it is there from the start or never.
var Encryption = DeclareFeature("encryption")

// DeclareFeature makes a feature known. It is for a package-level variable.
// The name is part of the format, and is lower-case letters, digits and hyphens.
func DeclareFeature(name string) Feature {
	known[Feature(name)] = true
	return Feature(name)
}
