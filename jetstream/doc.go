// Package jetstream runs a service's [brock.Publisher], [brock.Subscriber] and
// [brock.Handler] code on NATS JetStream 2.12 or later. Delivery is at least once:
// emits and dead letters are confirmed before the ack, and are not one commit with it.
//
// # On the server
//
// The topic public/shop/orders is the stream public_shop_orders, on the subject
// brock.public.shop.orders, and a subscription is a durable pull consumer of the same
// name. A name that is long, or has "." or "_" in it, ends in a hash. There are no
// partitions. A stream keeps its messages, acked or not, for [Options.MaxAge].
//
// A server confirms a message before it syncs it to disk, which it does every two minutes unless
// its sync_interval is "always". So a power cut that takes a quorum at once can lose confirmed messages.
//
// The server counts deliveries, which a stop or an outage adds to. So failed attempts
// are counted in the stream brock-attempts, where they survive restarts. A crash
// is no failed attempt, and a message that kills the process is never dead-lettered.
// That stream also has the time of the first delivery, for Retry.MaxElapsed. The server
// keeps the end of a backoff or a snooze with the consumer, so that survives restarts too.
// It stores whole seconds, so after a server's restart a message may come up to a second early.
//
// SkipOutdated keeps a mark for each subscription and key in the stream brock-marks.
//
// A user with limited permissions needs to publish to "brock.>", "brock-attempts.>",
// "brock-attached.>", "$JS.API.>", "$JS.ACK.>" and "_INBOX.>", and to subscribe to
// "brock-attached.>" and "_INBOX.>". For SkipOutdated, it must also publish to "brock-marks.>".
//
// # Wire format
//
// The payload is the body, and the other fields are headers, each left out if it is empty.
// An escaped value has %XX for "%", "=", a space at either end, the "-" of "Nats-", and bytes outside printable ASCII.
//
//	Brock-Key           the key, escaped
//	Content-Type        the content type as it is, if it is plain text
//	Brock-Content-Type  any other content type, escaped
//	Brock-Event-Time    Unix seconds, a comma, and nanoseconds to add
//	Brock-Schema        the schema's text, escaped
//	Brock-Payload       "nil", for a nil payload
//	Nats-Msg-Id         the DedupKey, escaped; past 256 bytes, "%%" and its SHA-256 in hex
//	Brock-Property      a property's name, "=" and its value, both escaped; it may repeat
//
// A property is instead a header of its own if its value is plain text, which is printable
// ASCII with no space at either end and no "Nats-", and its name is plain text of only letters,
// digits, ".", "_" and "-" that means nothing to NATS or to this package.
//
// Headers hold only 64 KiB. So past 32 KiB, all but Brock-Payload and Nats-Msg-Id move to
// the start of the body, and Brock-Envelope gives the length of that part. It holds the key, content
// type, event time, schema, and each property's name and value, each after its length as a uvarint.
//
// From another producer, the body is the payload, and a header that is not NATS's own
// is a property, with repeated values joined by ", ". So is one of the above that cannot be read.
package jetstream
