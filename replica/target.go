package replica

import (
	"context"
	"iter"
)

// A Target holds the objects of one replica. Its methods are called concurrently.
//
// A name is a folder, a slash, and a name within that folder, all in lower-case ASCII. An object is mostly under 5 MiB.
// Every method must see the effect of each call that has returned, whoever made it.
type Target interface {
	// Create stores an object durably, whole or not at all. If the name is taken, it changes nothing and
	// returns [io/fs.ErrExist]: of two calls that race, only one may succeed. It must not keep data.
	Create(ctx context.Context, name string, data []byte) error
	// Read returns [io/fs.ErrNotExist] if there is no such object.
	Read(ctx context.Context, name string) ([]byte, error)
	// List yields in ascending order the names within a folder that come after one, which may be empty.
	// A folder that does not exist is empty.
	List(ctx context.Context, folder, after string) iter.Seq2[string, error]
	// Delete succeeds if there is no such object.
	Delete(ctx context.Context, name string) error
	// String says where the target is, for errors and logs. It must have no credentials.
	String() string
}
