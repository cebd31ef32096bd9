// Package avro publishes and handles Go values as Avro messages. A [Codec] takes
// its schema from a struct, by [NewCodec], or from .avsc text, by [ParseCodec],
// and reads any version of a topic that resolves to that schema.
//
// # Types
//
//	Go                                   Avro, as derived
//	bool, string, []byte                 boolean, string, bytes
//	int8, int16, int32, uint8, uint16    int
//	other integers                       long
//	float32, float64                     float, double
//	[N]byte                              fixed
//	other slices and arrays              array
//	map with string keys                 map
//	struct                               record
//	*T                                   ["null", T], with a default of null
//	time.Time                            long, timestamp-micros
//	big.Rat                              bytes, decimal
//	a type with AvroSymbols              enum
//
// A number that does not fit is an error, on the way in or out, and so is a
// decimal that would lose a digit. A time is rounded down to its unit, and reads
// back as UTC. A nil slice or map reads back empty.
//
// A string or integer type is an enum if it has the first of these methods. An
// integer is an index into the symbols. The second method is optional, and names
// the symbol that stands in for any that a later version adds.
//
//	AvroSymbols() []string
//	AvroDefault() string
//
// Exported fields count. Those of an embedded struct count as the outer struct's
// own, and the shallowest of a name wins. An embedded pointer, or an embedded
// struct whose tag names it, is a field like any other.
//
// # Tags
//
// A tag is a name, which may be empty to keep the Go name, and then options:
//
//	_     struct{}  `avro:"shop.Order,alias=shop.Purchase"` // names the record itself
//	ID    string    `avro:"id,alias=order_id,alias=ref"`
//	Total big.Rat   `avro:"total,precision=9,scale=2"`
//	Due   time.Time `avro:"due,logical=date"`
//	Tags  []string  `avro:"tags,default=[\"new\",\"web\"]"`
//	Cache []byte    `avro:"-"`
//
// A default comes last, and runs to the end of the tag. It is bare text for a
// string, bytes or an enum, RFC 3339 for a time, a number for a decimal, and
// otherwise JSON. It fills a field that the writer did not have; it never
// replaces a zero value. Precision, scale and logical reach through pointers,
// slices and maps to their elements.
//
// Without a blank field to name it, a record has the name of its Go type. Versions
// of a record must share a name, or the reader must have the writer's as an alias.
//
// # Errors
//
// An error about a schema, a value or a payload matches brock.ErrSchema, and
// names the path of the field at fault. Values nest at most 128 deep, so a
// cyclic one is an error too.
package avro
