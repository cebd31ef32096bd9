package main

import (
	"testing"

	"github.com/brock/brock"
)

func TestNamespaceCommands(t *testing.T) {
	everyWay(t, func(log *brock.Log) { get(log.Topic(t.Context(), "orders")) }, func(u user) {
		u.mentions("keep-acked-for 7d", "namespace configure -n shop --keep-acked-for 7d --max-backlog 5")
		u.mentions("keep-acked-for 7d", "namespace configure -n shop --partitions 2 --max-backlog default")
		u.fails(`"namespace" not set`, "namespace configure --partitions 2")
		u.ok("topic publish -t shop/tills --data 1")
		u.mentions("partitions 2", "topic configure -t shop/tills")
		u.mentions("keep-acked-for off (default)", "namespace configure -n other")
		u.mentions("public/default 1 default -\npublic/shop 1 own partitions=2 keep-acked-for=7d", "namespace list")
	})
}
