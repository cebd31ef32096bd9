"""A processing service of the mesh, with StreamX's settings. It copies its inbox to its store, and fails on poison. Usage: processor.py URL"""

import sys

import pulsar

client = pulsar.Client(sys.argv[1], logger=pulsar.FileLogger(pulsar.LoggerLevel.Warn, "/dev/stderr"))
store = client.create_producer("persistent://mesh/stores/pages", producer_name="processor-1", send_timeout_millis=0)
inbox = client.subscribe(
    "persistent://mesh/inboxes/pages",
    "processor",
    consumer_type=pulsar.ConsumerType.Shared,
    initial_position=pulsar.InitialPosition.Earliest,
    dead_letter_policy=pulsar.ConsumerDeadLetterPolicy(3, "persistent://mesh/relays/pages-processor-DLQ", "processor"),
    negative_ack_redelivery_delay_ms=50,
    unacked_messages_timeout_ms=60_000,
)
print("ready")
while True:
    message = inbox.receive()
    if message.data().startswith(b"poison"):
        inbox.negative_acknowledge(message)
        continue
    store.send(message.data(), partition_key=message.partition_key(), event_timestamp=message.event_timestamp())
    inbox.acknowledge(message)
