// Package kafka runs code that was written for [brock.Publisher], [brock.Subscriber] and
// [brock.Handler] on Kafka 2.4 or later. A [Client] is also a back end for package trigger.
//
// # What differs from the Log
//
// Delivery is at least once. A Publish is not atomic, and emits and dead letters are stored
// before the offset is committed, so a crash can repeat them. Topics keep messages as Kafka is
// configured to, whether or not a subscription has read them, and Kafka forgets a subscription
// that has had no consumer for offsets.retention.minutes, which is a week by default. It then
// starts anew, so with Start Latest it skips its backlog. A DeadLetter.InitialSubscription is the
// exception: it starts at the first letter, whatever its Start.
//
// A partition belongs to one consumer at a time, so Shared and KeyShared can use as many consumers
// as there are partitions; Workers has no such limit. Kafka stores one offset for each partition,
// that of its first unfinished message. The next owner gets everything from there, finished or
// not, at once: it knows of no backoff or snooze, and counts attempts and Retry.MaxElapsed afresh.
//
// Kafka compacts by order of arrival and not by event time, so it can drop a key's latest version.
// ReadCompacted, SkipOutdated and [Client.Follow] therefore need a topic that it does not compact.
//
// DedupKey, Schedule, NonDurable, Rate and KeyRate are [brock.ErrInvalid]. A schema travels with each
// message and is not checked. Record.SchemaVersion, Record.Producer and Delivery.Redriven are zero.
//
// # Names
//
// The topic "orders" is Kafka's "public.default.orders", and its subscription "billing" is the
// consumer group "public.default.orders.billing". Where a name has a "." or "_" of its own, that
// becomes "-" and a hash follows, as it does after a long name.
//
// # Records
//
// Key and Payload are the record's key and value, so a tombstone is Kafka's own. A key goes to
// the partition that Kafka's Java client would choose, and messages with none take turns.
// ID.Seq is the offset plus 1, and PublishTime is the record's timestamp, in milliseconds.
// The other fields are headers, left out when they are empty:
//
//	content-type        ContentType
//	brock-event-time    EventTime as "<seconds since 1970>,<nanoseconds to add>"
//	brock-schema        Schema
//	brock-hex-<hex>     a property named "content-type" or "brock-…", or whose name is not UTF-8
//	<name>              any other property
//
// A dead letter names its DeadLetter.InitialSubscription in the header brock-initial-subscription,
// which is no property. Under SkipOutdated, a commit's metadata is "brock-marks=<first>,<end>":
// the offsets of the messages that the marks come from, where the end is not included.
//
// Any record can be read. A header that does not fit this table is a property, the last of one
// name wins, and records of aborted or open transactions are not delivered.
package kafka
