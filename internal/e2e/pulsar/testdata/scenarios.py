"""What the tests do with Pulsar's Python client. Usage: scenarios.py SCENARIO URL [ARGUMENT...]"""

import logging
import os
import sys
import threading
from datetime import timedelta

import pulsar
from pulsar import CompressionType, ConsumerType, InitialPosition, MessageId, ProducerAccessMode, exceptions
from pulsar.schema import AvroSchema, Integer, JsonSchema, Record, String, StringSchema

NOON = 1767355200000
PATIENCE = 30_000  # milliseconds

logging.basicConfig(level=logging.WARNING)
scenario, url, *arguments = sys.argv[1:]


def connect(**options):
    return pulsar.Client(url, logger=pulsar.ConsoleLogger(pulsar.LoggerLevel.Warn), **options)


client = connect()


def subscribe(topic, name="s", **options):
    return client.subscribe(topic, name, initial_position=InitialPosition.Earliest, **options)


def same(got, want):
    assert got == want, f"got {got!r}, want {want!r}"


def fails(kind, action):
    try:
        action()
    except kind:
        return
    raise AssertionError(f"there was no {kind.__name__}")


def read_all(reader):
    values = []
    while reader.has_message_available():
        values.append(reader.read_next(PATIENCE).data())
    return values


def exchange():
    consumer = subscribe("out")
    first, empty = consumer.receive(PATIENCE), consumer.receive(PATIENCE)
    same((first.partition_key(), first.data(), first.properties(), first.event_timestamp()), ("k", b"hello", {"p": "é"}, NOON))
    same((empty.partition_key(), empty.data()), ("empty", b""))
    consumer.acknowledge(first)
    consumer.acknowledge(empty)
    consumer.close()
    for compression in CompressionType.__members__.values():
        for batching in (False, True):
            producer = client.create_producer("in", compression_type=compression, batching_enabled=batching)
            for _ in range(3):
                producer.send_async(b"hello", lambda *_: None, properties={"p": "é"}, partition_key="k", event_timestamp=NOON)
            producer.flush()


def refusals():
    """None of these has a send timeout, so one that the client tried again would never end."""
    zstd = {"compression_type": CompressionType.ZSTD}
    for topic, options, payload, extras in [
        ("typed", {}, b"no int", {}),
        ("large", zstd, bytes(2 << 20), {}),
        ("bomb", zstd, bytes(33 << 20), {}),
        ("chunked", {"chunking_enabled": True}, os.urandom(3 << 20), {}),
        ("far", {}, b"\x02", {"replication_clusters": ["west"]}),
        ("full", {}, b"\x02", {}),
    ]:
        producer = client.create_producer(topic, send_timeout_millis=0, **options)
        fails(exceptions.ProducerBlockedQuotaExceededException, lambda: producer.send(payload, **extras))
        subscribe(topic)
        producer.send(b"\x02")
    for _ in range(2):
        # The second must not find its name taken by the first.
        producer = client.create_producer("typed", producer_name="only")
        fails(exceptions.ProducerBlockedQuotaExceededException, lambda: producer.send(b"no int"))
        producer.close()
    fails(exceptions.NotAllowedError, lambda: client.create_producer("non-persistent://public/default/t"))
    fails(exceptions.NotAllowedError, lambda: client.subscribe("t", "a name with spaces"))


def renumbering():
    """A producer that comes back before its first receipt has its sequence IDs start again, while a message waits that has one."""
    for name in ("named", None):
        producer = client.create_producer("typed", producer_name=name, send_timeout_millis=0)
        fails(exceptions.ProducerBlockedQuotaExceededException, lambda: producer.send(b"no int"))
        for _ in range(5):
            producer.send(b"\x02")


def compacted():
    same(read_all(client.create_reader("t", MessageId.earliest, is_read_compacted=True)), [b"2"])
    view = client.create_table_view("t", schema=StringSchema())
    same((len(view), view.get("a")), (1, "2"))
    deleted = threading.Event()
    view.for_each_and_listen(lambda key, value: value or deleted.set())
    client.create_producer("t").send(b"", partition_key="a")
    assert deleted.wait(PATIENCE / 1000)


def modes():
    subscribe("parts", "only")
    fails(exceptions.ConsumerBusy, lambda: subscribe("parts", "only"))
    producer = client.create_producer("parts")
    for mode in (ConsumerType.Shared, ConsumerType.Failover, ConsumerType.KeyShared):
        got, all_there = [], threading.Semaphore(0)

        def listener(consumer, message):
            got.append((consumer.consumer_name(), message.partition_key(), int(message.data())))
            consumer.acknowledge(message)
            all_there.release()

        consumers = [client.subscribe("parts", mode.name, consumer_type=mode, consumer_name=name, message_listener=listener) for name in "ab"]
        for number in range(200):
            producer.send(b"%d" % number, partition_key=str(number % 20))
        for _ in range(200):
            assert all_there.acquire(timeout=PATIENCE / 1000)
        same(sorted(number for _, _, number in got), list(range(200)))
        same({name for name, _, _ in got}, {"a", "b"})
        if mode != ConsumerType.Shared:
            same(len({(name, key) for name, key, _ in got}), 20)
            for key in range(20):
                same([number for _, its_key, number in got if its_key == str(key)], list(range(key, 200, 20)))
        consumers[0].close()
        consumers[1].unsubscribe()


def redelivery():
    policy = pulsar.ConsumerDeadLetterPolicy(max_redeliver_count=2, dead_letter_topic="letters", initial_subscription_name="audit")
    consumer = subscribe("t", consumer_type=ConsumerType.Shared, dead_letter_policy=policy, negative_ack_redelivery_delay_ms=10)
    client.create_producer("t").send(b"poison")
    for count in range(3):
        message = consumer.receive(PATIENCE)
        same(message.redelivery_count(), count)
        consumer.negative_acknowledge(message)
    same(subscribe("letters", "audit").receive(PATIENCE).data(), b"poison")

    exclusive = subscribe("t", "exclusive", negative_ack_redelivery_delay_ms=10)
    exclusive.negative_acknowledge(exclusive.receive(PATIENCE))
    same(exclusive.receive(PATIENCE).data(), b"poison")


def seeking():
    producer = client.create_producer("t")
    ids = [producer.send(b"%d" % number) for number in range(5)]
    same(read_all(client.create_reader("t", ids[2])), [b"3", b"4"])
    same(read_all(client.create_reader("t", ids[2], start_message_id_inclusive=True)), [b"2", b"3", b"4"])
    same(read_all(client.create_reader("t", MessageId.latest)), [])
    same(read_all(client.create_reader("nothing", MessageId.earliest)), [])

    reader = client.create_reader("t", MessageId.latest)
    reader.seek(NOON)
    same(len(read_all(reader)), 5)
    consumer = subscribe("t")
    for _ in ids:
        last = consumer.receive(PATIENCE)
    consumer.acknowledge_cumulative(last)
    consumer.seek(ids[3])
    same(consumer.receive(PATIENCE).data(), b"4")
    consumer.seek(MessageId.earliest)
    same(consumer.receive(PATIENCE).data(), b"0")


def record(**fields):
    return type("Page", (Record,), fields)


def schemas():
    first = record(path=String(required=True))
    second = record(path=String(required=True), views=Integer(default=7, required=True, required_default=True))
    client.create_producer("t", schema=AvroSchema(first)).send(first(path="/a"))
    client.create_producer("t", schema=AvroSchema(second)).send(second(path="/b", views=1))
    consumer = subscribe("t", schema=AvroSchema(second))
    pages = [consumer.receive(PATIENCE).value() for _ in range(2)]
    same([(page.path, page.views) for page in pages], [("/a", 7), ("/b", 1)])
    fails(exceptions.IncompatibleSchema, lambda: client.create_producer("t", schema=AvroSchema(record(path=Integer(required=True)))))

    client.create_producer("json", schema=JsonSchema(first)).send(first(path="/c"))
    same(subscribe("json", schema=JsonSchema(first)).receive(PATIENCE).value().path, "/c")


def old_letter():
    first = record(path=String(required=True))
    second = record(path=String(required=True), title=String(default=None, required_default=True))
    client.create_producer("t", schema=AvroSchema(first)).send(first(path="/a"))
    letters = subscribe("letters")
    policy = pulsar.ConsumerDeadLetterPolicy(max_redeliver_count=1, dead_letter_topic="letters")
    consumer = subscribe("t", schema=AvroSchema(second), consumer_type=ConsumerType.Shared, dead_letter_policy=policy, negative_ack_redelivery_delay_ms=10)
    for _ in range(2):
        message = consumer.receive(PATIENCE)
        consumer.negative_acknowledge(message)
    same(letters.receive(PATIENCE).data(), message.data())


def waiting():
    consumer = subscribe("t", consumer_type=ConsumerType.Shared)
    first = client.create_producer("t", access_mode=ProducerAccessMode.Exclusive)
    first.send(b"later", deliver_after=timedelta(seconds=2))
    fails(exceptions.ProducerFenced, lambda: client.create_producer("t", access_mode=ProducerAccessMode.Exclusive))
    heir = threading.Thread(target=lambda: client.create_producer("t", access_mode=ProducerAccessMode.WaitForExclusive).send(b"heir"))
    heir.start()
    first.send(b"now")
    first.close()
    heir.join()
    got = [consumer.receive(PATIENCE).data() for _ in range(3)]
    same(sorted(got), [b"heir", b"later", b"now"])


def fence():
    client.create_producer("t", access_mode=ProducerAccessMode.ExclusiveWithFencing).send(b"second")


def tokens():
    trust, secret = arguments
    allowed = connect(tls_trust_certs_file_path=trust, authentication=pulsar.AuthenticationToken(secret))
    same(allowed.create_reader("shop-orders", MessageId.earliest).read_next(PATIENCE).data(), b"order")
    fails(exceptions.AuthorizationError, lambda: allowed.create_producer("payroll"))
    stranger = connect(tls_trust_certs_file_path=trust, authentication=pulsar.AuthenticationToken("wrong"), operation_timeout_seconds=2)
    fails(exceptions.PulsarException, lambda: stranger.create_producer("shop-orders"))


globals()[scenario]()
client.close()
os._exit(0)  # The client's threads can hold up the interpreter's own exit.
