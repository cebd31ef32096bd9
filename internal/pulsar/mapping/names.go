// Package mapping says how Pulsar's names, schemas and credentials stand for brock's. The binary protocol and the admin API share it.
package mapping

import (
	"errors"
	"strconv"
	"strings"

	"github.com/brock/brock/internal/engine/gateway"
	"github.com/brock/brock/internal/fault"
	"github.com/brock/brock/internal/name"
	"github.com/brock/brock/internal/state"
)

// ErrLeftOut is the kind of error for a feature of Pulsar that is not served.
var ErrLeftOut = errors.New("brock: not supported")

// LeftOut returns the error that names such a feature.
func LeftOut(feature string) error { return fault.New(ErrLeftOut, "%s", feature) }

// partitionInfix stands between a topic's name and a partition's number. Clients read it so in any name, and so does brock.
const partitionInfix = "-partition-"

// AddressOf reads the name of a topic or of a partition.
func AddressOf(topic string) (gateway.Address, error) {
	if strings.HasPrefix(topic, "non-"+name.Scheme) {
		return gateway.Address{}, LeftOut("non-persistent topics")
	}
	at := split(topic)
	full, err := name.Topic(at.Topic, name.DefaultTenant, "")
	at.Topic = full
	return at, err
}

func split(topic string) gateway.Address {
	if i := strings.LastIndex(topic, partitionInfix); i >= 0 {
		digits := topic[i+len(partitionInfix):]
		if partition, err := strconv.Atoi(digits); err == nil && partition >= 0 && strconv.Itoa(partition) == digits {
			return gateway.Address{Topic: topic[:i], Partition: partition}
		}
	}
	return gateway.Address{Topic: topic, Partition: state.AnyPartition}
}

// PartitionName returns Pulsar's name for one partition of a topic, whose name is full.
func PartitionName(topic string, partition int) string {
	return name.Scheme + topic + partitionInfix + strconv.Itoa(partition)
}

// PartitionCount returns Pulsar's count for an address whose topic has that many. One partition counts as not partitioned.
func PartitionCount(at gateway.Address, partitions int) int {
	if partitions == 1 || at.Partition != state.AnyPartition {
		return 0
	}
	return partitions
}

// TopicList returns the names of topics as Pulsar lists them, with each partition apart. It leaves out those that no client could name.
func TopicList(topics []*state.Topic) []string {
	names := []string{}
	for _, t := range topics {
		switch {
		case len(t.Partitions) > 1:
			for partition := range t.Partitions {
				names = append(names, PartitionName(t.Name, partition))
			}
		case split(t.Name).Partition == state.AnyPartition:
			names = append(names, name.Scheme+t.Name)
		}
	}
	return names
}
