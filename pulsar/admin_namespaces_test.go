package pulsar_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/testkit"
	"github.com/brock/brock/pulsar"
)

func TestANewStoreLooksLikeAStandaloneBroker(t *testing.T) {
	o := newOperator(t)
	o.gets("clusters", `["standalone"]`)
	o.gets("tenants", `["public"]`)
	o.gets("namespaces/public", `["public/default"]`)
	o.gets("persistent/public/default", `[]`)
	o.gets("non-persistent/public/default", `[]`)
	testkit.WantEqual(t, "health", string(o.wantStatus(http.StatusOK, "GET brokers/health", "")), "ok")
	testkit.Check(t, o.Close())
	o.isRefused(http.StatusServiceUnavailable, "closed", "GET brokers/health", "")
}

func TestATenantLastsUntilItIsDeleted(t *testing.T) {
	o := newOperator(t)
	o.isRefused(http.StatusNotFound, "acme", "GET tenants/acme", "")
	o.does("PUT tenants/acme", `{"adminRoles":["boss"],"allowedClusters":["east"]}`)
	o.Reopen()
	o.gets("tenants", `["acme","public"]`)
	o.gets("tenants/acme", `{"adminRoles":[],"allowedClusters":["standalone"]}`)
	o.gets("namespaces/acme", `[]`)
	o.isRefused(http.StatusConflict, "exists already", "PUT tenants/acme", "")
	o.isRefused(http.StatusConflict, "exists already", "PUT tenants/public", "")

	o.does("DELETE tenants/acme", "")
	o.Reopen()
	o.gets("tenants", `["public"]`)
	o.isRefused(http.StatusNotFound, "acme", "DELETE tenants/acme", "")
}

func TestANamespaceLastsUntilItIsEmptyAndDeleted(t *testing.T) {
	o := newOperator(t)
	o.isRefused(http.StatusNotFound, "acme", "PUT "+shopPath, "")
	o.withShop().Reopen()
	o.gets("namespaces/acme", `["acme/shop"]`)
	testkit.WantEqual(t, "configs", o.Namespaces(), map[string]brock.TopicConfig{shop: pulsarsRules})
	o.isRefused(http.StatusConflict, "exists already", "PUT "+shopPath, "")
	o.isRefused(http.StatusConflict, "exists already", "PUT namespaces/public/default", "")

	o.does("PUT "+ordersPath, "")
	o.isRefused(http.StatusConflict, "still has topics", "DELETE "+shopPath, "")
	o.isRefused(http.StatusConflict, "still has namespaces", "DELETE tenants/acme", "")
	o.does("DELETE "+ordersPath, "")
	o.does("DELETE "+shopPath, "")
	o.Reopen()
	testkit.WantEqual(t, "configs that are left", len(o.Namespaces()), 0)
	o.gets("namespaces/acme", `[]`)
	for _, route := range []string{"GET " + shopPath, "DELETE " + shopPath, "GET " + shopPath + "/topics", "GET " + shopPath + "/retention"} {
		o.isRefused(http.StatusNotFound, shop, route, "")
	}
	o.isRefused(http.StatusNotFound, shop, "PUT "+shopPath+"/compactionThreshold", "1")
}

func TestATopicOfBrocksOwnMakesItsTenantAndNamespaceExist(t *testing.T) {
	o := newOperator(t)
	o.Publish(orders, "a")
	o.gets("tenants", `["acme","public"]`)
	o.gets("namespaces/acme", `["acme/shop"]`)
	o.isRefused(http.StatusConflict, "exists already", "PUT tenants/acme", "")
	o.isRefused(http.StatusConflict, "exists already", "PUT "+shopPath, "")
}

func TestANewNamespaceTakesItsPoliciesFromTheBody(t *testing.T) {
	o := newOperator(t)
	o.does("PUT tenants/acme", "")
	const served = `"retention_policies":{"retentionTimeInMinutes":60,"retentionSizeInMB":2},"compaction_threshold":1000,
		"subscription_expiration_time_minutes":5,"schema_compatibility_strategy":"FORWARD","deduplicationEnabled":true,
		"autoTopicCreationOverride":{"allowAutoTopicCreation":true,"topicType":"partitioned","defaultNumPartitions":3},"replication_clusters":["standalone"]`
	o.does("PUT "+shopPath, `{`+served+`,"bundles":{"numBundles":4},"message_ttl_in_seconds":0,"backlog_quota_map":{}}`)
	o.gets(shopPath, `{`+served+`}`)
	want := pulsarsRules
	want.Partitions, want.Compatibility, want.Compaction = 3, brock.Forward, brock.Compaction{Enabled: true, Threshold: 1000}
	want.Retention.KeepAckedFor, want.Retention.KeepAckedBytes, want.Retention.SubscriptionExpiry = time.Hour, 2<<20, 5*time.Minute
	testkit.WantEqual(t, "the config", o.Namespaces()[shop], want)
}

func TestANewNamespaceStartsFromTheStoresDefault(t *testing.T) {
	chosen := brock.TopicConfig{Retention: brock.Retention{MaxBacklog: 7}}
	o := newOperatorWith(t, brock.Options{DefaultTopic: chosen}, pulsar.Options{Secret: adminSecret}).withShop()
	testkit.WantEqual(t, "the config", o.Namespaces()[shop], chosen)
}

// A policyCase is a value of one policy, what that reads as while it is not set, and what the value does to a config.
type policyCase struct {
	path, value, unset string
	ofTopics           bool
	effect             func(*brock.TopicConfig)
}

func policyCases() []policyCase {
	keeping := func(value string, age time.Duration, bytes int64) policyCase {
		return policyCase{"retention", value, `{"retentionTimeInMinutes":0,"retentionSizeInMB":0}`, true, func(cfg *brock.TopicConfig) {
			cfg.Retention.KeepAckedFor, cfg.Retention.KeepAckedBytes = age, bytes
		}}
	}
	cases := []policyCase{
		keeping(`{"retentionTimeInMinutes":90,"retentionSizeInMB":3}`, 90*time.Minute, 3<<20),
		keeping(`{"retentionTimeInMinutes":-1,"retentionSizeInMB":3}`, brock.Unlimited, 3<<20),
		keeping(`{"retentionTimeInMinutes":-1,"retentionSizeInMB":-1}`, brock.Unlimited, brock.Unlimited),
		{"compactionThreshold", "4096", "0", true, func(cfg *brock.TopicConfig) { cfg.Compaction = brock.Compaction{Enabled: true, Threshold: 4096} }},
		{"subscriptionExpirationTime", "30", "0", false, func(cfg *brock.TopicConfig) { cfg.Retention.SubscriptionExpiry = 30 * time.Minute }},
		{
			"autoTopicCreation", `{"allowAutoTopicCreation":true,"topicType":"partitioned","defaultNumPartitions":4}`,
			`{"allowAutoTopicCreation":true,"topicType":"non-partitioned"}`, false, func(cfg *brock.TopicConfig) { cfg.Partitions = 4 },
		},
		{"deduplication", "true", "true", false, func(*brock.TopicConfig) {}},
	}
	for name, strategy := range map[string]brock.Compatibility{
		"FULL": brock.Full, "ALWAYS_COMPATIBLE": brock.AlwaysCompatible, "BACKWARD": brock.Backward,
		"BACKWARD_TRANSITIVE": brock.BackwardTransitive, "FORWARD": brock.Forward, "FORWARD_TRANSITIVE": brock.ForwardTransitive,
	} {
		cases = append(cases, policyCase{"schemaCompatibilityStrategy", `"` + name + `"`, `"FULL_TRANSITIVE"`, true, func(cfg *brock.TopicConfig) { cfg.Compatibility = strategy }})
	}
	return cases
}

// setsAndRemoves takes a policy there and back with each method that sets it. config reads what it is to change.
func (o operator) setsAndRemoves(owner string, p policyCase, config func() brock.TopicConfig) {
	o.TB.Helper()
	path, before := owner+"/"+p.path, config()
	want := before
	p.effect(&want)
	for _, method := range []string{"PUT ", "POST "} {
		o.does(method+path, p.value)
		o.gets(path, p.value)
		testkit.WantEqual(o.TB, "the config after "+method+path+" "+p.value, config(), want)
		o.does("DELETE "+path, "")
		o.gets(path, p.unset)
		testkit.WantEqual(o.TB, "the config after DELETE "+path, config(), before)
	}
}

func TestEachPolicyOfANamespaceIsSetReadAndRemoved(t *testing.T) {
	o := newOperator(t).withShop()
	for _, p := range policyCases() {
		o.setsAndRemoves(shopPath, p, func() brock.TopicConfig { return o.Namespaces()[shop] })
	}
}

func TestEachPolicyOfATopicIsSetReadAndRemoved(t *testing.T) {
	o := newOperator(t).withShop()
	o.does("PUT "+ordersPath, "")
	for _, p := range policyCases() {
		if p.ofTopics {
			o.setsAndRemoves(ordersPath, p, func() brock.TopicConfig { return o.configOf(orders) })
		} else {
			o.isRefused(http.StatusNotImplemented, p.path, "POST "+ordersPath+"/"+p.path, p.value)
		}
	}
	testkit.WantEqual(t, "the namespace's config", o.Namespaces()[shop], pulsarsRules)
}

func TestATopicFollowsItsNamespaceUntilItHasAPolicy(t *testing.T) {
	o := newOperator(t).withShop()
	o.does("PUT "+ordersPath, "")
	o.does("PUT "+shopPath+"/compactionThreshold", "100")
	o.gets(ordersPath+"/compactionThreshold", "100")

	o.does("PUT "+ordersPath+"/schemaCompatibilityStrategy", `"FULL"`)
	o.does("PUT "+shopPath+"/compactionThreshold", "200")
	o.Reopen()
	o.gets(shopPath+"/compactionThreshold", "200")
	o.gets(ordersPath+"/compactionThreshold", "100")
	o.does("DELETE "+ordersPath+"/compactionThreshold", "")
	testkit.WantEqual(t, "the threshold once its own is removed", o.configOf(orders).Compaction.Threshold, 200)
}

func TestALimitThatPulsarCannotExpressNeverReadsAsNone(t *testing.T) {
	o := newOperator(t)
	testkit.Check(t, o.ConfigureNamespace(o.Ctx, shop, brock.TopicConfig{Retention: brock.Retention{KeepAckedFor: time.Second}, Compaction: testkit.CompactionOn}))
	o.gets(shopPath+"/retention", `{"retentionTimeInMinutes":1,"retentionSizeInMB":-1}`)
	o.gets(shopPath+"/compactionThreshold", "1073741824")
	o.does("POST "+shopPath+"/retention", `{"retentionTimeInMinutes":9223372036854775807,"retentionSizeInMB":9223372036854775807}`)
	o.gets(shopPath+"/retention", `{"retentionTimeInMinutes":-1,"retentionSizeInMB":-1}`)
}

func TestARefusedTenantNamespaceOrPolicyStoresNothing(t *testing.T) {
	o := newOperator(t).withShop()
	const invalid, leftOut, set = http.StatusPreconditionFailed, http.StatusNotImplemented, "POST " + shopPath + "/"
	for _, c := range []struct {
		status             int
		cause, route, body string
	}{
		{invalid, "tenant", "PUT tenants/a=b", ""},
		{invalid, "the body", "PUT tenants/other", "{"},
		{leftOut, "geo-replication", "PUT tenants/other", `{"allowedClusters":["east","west"]}`},
		{invalid, "a=b", "PUT namespaces/acme/a=b", ""},
		{invalid, "the body", "PUT namespaces/acme/other", "[1]"},
		{invalid, "negative", "PUT namespaces/acme/other", `{"compaction_threshold":-1}`},
		{leftOut, "geo-replication", "PUT namespaces/acme/other", `{"replication_clusters":["east","west"]}`},
		{leftOut, "message_ttl_in_seconds", "PUT namespaces/acme/other", `{"message_ttl_in_seconds":60}`},
		{invalid, "one limit of 0", set + "retention", `{"retentionTimeInMinutes":5,"retentionSizeInMB":0}`},
		{invalid, "one limit of 0", set + "retention", `{"retentionTimeInMinutes":0,"retentionSizeInMB":5}`},
		{invalid, "retention", set + "retention", ""},
		{invalid, "too large", set + "retention", strings.Repeat(" ", 64<<10) + "{}"},
		{invalid, "negative", set + "compactionThreshold", "-1"},
		{invalid, "compactionThreshold", set + "compactionThreshold", `"much"`},
		{invalid, "negative", set + "subscriptionExpirationTime", "-1"},
		{invalid, "defaultNumPartitions", set + "autoTopicCreation", `{"allowAutoTopicCreation":true,"topicType":"partitioned"}`},
		{invalid, "256", set + "autoTopicCreation", `{"allowAutoTopicCreation":true,"topicType":"partitioned","defaultNumPartitions":257}`},
		{invalid, "topicType", set + "autoTopicCreation", `{"allowAutoTopicCreation":true,"topicType":"sharded"}`},
		{leftOut, "NoAutoCreate", set + "autoTopicCreation", `{"allowAutoTopicCreation":false}`},
		{leftOut, "ALWAYS_INCOMPATIBLE", set + "schemaCompatibilityStrategy", `"ALWAYS_INCOMPATIBLE"`},
		{leftOut, "NoDedup", set + "deduplication", "false"},
	} {
		o.isRefused(c.status, c.cause, c.route, c.body)
	}
	o.gets("tenants", `["acme","public"]`)
	testkit.WantEqual(t, "configs", o.Namespaces(), map[string]brock.TopicConfig{shop: pulsarsRules})
}

func TestPoliciesOfTheWholeServerShowItsOptions(t *testing.T) {
	o := newOperatorWith(t, brock.Options{NoAutoCreate: true}, pulsar.Options{Secret: adminSecret, NoDedup: true}).withShop()
	o.gets(shopPath+"/deduplication", "false")
	o.does("POST "+shopPath+"/deduplication", "false")
	o.isRefused(http.StatusNotImplemented, "NoDedup", "POST "+shopPath+"/deduplication", "true")
	o.gets(shopPath+"/autoTopicCreation", `{"allowAutoTopicCreation":false,"topicType":"non-partitioned"}`)
	o.does("POST "+shopPath+"/autoTopicCreation", `{"allowAutoTopicCreation":false}`)
	o.isRefused(http.StatusNotImplemented, "NoAutoCreate", "POST "+shopPath+"/autoTopicCreation", `{"allowAutoTopicCreation":true,"topicType":"non-partitioned"}`)
}

func TestAPolicyLeavesTheBackstopsOfTopicsThatExist(t *testing.T) {
	o := newOperator(t)
	topic := o.MustTopic(shop + "/orders")
	o.does("POST "+shopPath+"/subscriptionExpirationTime", "1")
	testkit.WantEqual(t, "the retention", topic.Config().Retention, brock.Retention{SubscriptionExpiry: time.Minute})
}

func TestARefusedChangeOfANamespaceChangesNothing(t *testing.T) {
	o := newOperator(t)
	o.MustTopic(shop + "/orders")
	o.isRefused(http.StatusPreconditionFailed, "a=b", "PUT namespaces/acme/a=b", "")
	o.isRefused(http.StatusPreconditionFailed, "always exists", "DELETE namespaces/public/default", "")
	testkit.Check(t, o.DeleteTopic(o.Ctx, shop+"/orders"))
	o.gets("tenants", `["public"]`)
}

func TestAMisspeltRetentionIsRefused(t *testing.T) {
	o := newOperator(t).withShop()
	for _, body := range []string{`{}`, `{"retentionTime":"7d","retentionSize":"10G"}`} {
		o.isRefused(http.StatusPreconditionFailed, "needs both", "POST "+shopPath+"/retention", body)
	}
	o.isRefused(http.StatusNotImplemented, "deduplicated", "PUT namespaces/acme/other", `{"deduplicationEnabled":false}`)
}

func TestRemovingAPolicyThatATopicNeverHadLeavesItWithItsNamespace(t *testing.T) {
	o := newOperator(t).withShop()
	topic := o.MustTopic(shop + "/orders")
	o.does("DELETE persistent/"+shop+"/orders/retention", "")
	o.does("POST "+shopPath+"/retention", `{"retentionTimeInMinutes":1,"retentionSizeInMB":-1}`)
	testkit.WantEqual(t, "what is kept", topic.Config().Retention.KeepAckedFor, time.Minute)
}
