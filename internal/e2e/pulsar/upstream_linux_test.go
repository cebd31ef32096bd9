package pulsar_test

// The Go client's own tests are built from the module cache, and run against "brock serve".
// They expect fixed ports, so both get a network namespace of their own, which also keeps them from any other host.

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/brock/brock/internal/testkit"
)

var upstream = flag.Bool("upstream", false, "run the Go client's own tests, which needs user namespaces and takes some minutes")

// upstreamFiles are those whose tests are written for a standalone broker.
var upstreamFiles = []string{
	"client_impl", "consumer", "consumer_multitopic", "consumer_regex", "consumer_zero_queue",
	"message_chunking", "producer", "reader", "schema", "table_view", "transaction",
}

// leftOut gives the tests that are not run, by the first reason that fits. docs/pulsar.md has the same list.
var leftOut = []struct{ reason, names string }{
	{"start a Pulsar container", `KeepReconnectingAndThenCallClose|OnMaxReconnect|ReconnectConsumer|ReconnectedBrokerSendPermits|CouldTimeoutWhileReconnecting`},
	{"transactions", `^TestTxn_`},
	{"chunking", `Chunk|^TestLargeMessage$`},
	{"end-to-end encryption", `Encrypt|Ecnrypt|KeyReader|InvalidKey|AvailablePermitsLeak`},
	{"need the suite's certificates, JWT, OAuth 2 or passwords", `TLS|HTTPS|Auth`},
	{"read a message through the admin API", `GetLastMessageIDs$`},
	{"backlog quotas and publish rates", `^TestSendTimeout$|^TestSendContextExpired$|BacklogQuotaExceed`},
	{"non-persistent topics", `NonPersistent|^TestNamespaceTopics(WebURL)?$`},
	{"adding partitions", `AddTopicPartitions|PartitionUpdateFailed`},
	{"termination, or deleting a schema", `TopicTermination|ConsumerSchemaNotFound`},
	{"expect a batch to stay one entry", `^TestFlushInProducer$|^TestAckIDList$|OnSpecificMessageWithBatching|^TestConsumerBatchCumulativeAck$`},
	{"expect a delayed message to have its ID at once", `^TestBatchDelayMessage$`},
	{"expect a limit of 1 MiB", `^TestMaxMessageSize$`},
	{"skip themselves", `^TestMessageSingleRouter$`},
}

const leastUpstreamPasses = 170

func init() { roles["upstream"] = runUpstream }

func TestGoClientsOwnTests(t *testing.T) {
	if !*upstream {
		t.Skip("only with -upstream")
	}
	module := testkit.Must(exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/apache/pulsar-client-go").Output())
	source, tests := filepath.Join(strings.TrimSpace(string(module)), "pulsar"), filepath.Join(t.TempDir(), "upstream.test")
	if out, err := exec.CommandContext(t.Context(), "go", "test", "-C", source, "-c", "-vet=off", "-o", tests).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	names, skipped := chooseUpstream(t, source)
	for _, reason := range slices.Sorted(maps.Keys(skipped)) {
		t.Logf("%3d not run: %s", skipped[reason], reason)
	}

	cmd := exec.CommandContext(t.Context(), testkit.Must(os.Executable()), slices.Concat([]string{testkit.Must(buildCommand()), t.TempDir(), tests}, names)...)
	cmd.Dir, cmd.Env = source, append(os.Environ(), roleVariable+"=upstream")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	passed := strings.Count(string(out), passMark)
	t.Logf("%d of %d passed\n%s", passed, len(names), strings.ReplaceAll(string(out), passMark, ""))
	testkit.Check(t, err)
	if passed < max(len(names), leastUpstreamPasses) {
		t.Errorf("all must pass, and at least %d", leastUpstreamPasses)
	}
}

func chooseUpstream(t *testing.T, source string) (names []string, skipped map[string]int) {
	t.Helper()
	skipped = map[string]int{}
	for _, file := range upstreamFiles {
		text := string(testkit.Must(os.ReadFile(filepath.Join(source, file+"_test.go"))))
		for _, match := range regexp.MustCompile(`(?m)^func (Test\w+)\(\w+ \*testing\.T\)`).FindAllStringSubmatch(text, -1) {
			fits := func(group struct{ reason, names string }) bool {
				return regexp.MustCompile(group.names).MatchString(match[1])
			}
			if i := slices.IndexFunc(leftOut, fits); i >= 0 {
				skipped[leftOut[i].reason]++
			} else {
				names = append(names, match[1])
			}
		}
	}
	return names, skipped
}

const passMark = "upstream test passed\n"

// runUpstream is inside the namespace. Each test has a process of its own, since one that fails may panic.
func runUpstream() error {
	command, dir, tests, names := os.Args[1], os.Args[2], os.Args[3], os.Args[4:]
	if err := raiseLoopback(); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	server := exec.CommandContext(ctx, command, "serve", "--json", "--dir", dir, "--listen", "127.0.0.1:8080", "--pulsar", "127.0.0.1:6650", "--pulsar-no-auth")
	announcement := bufio.NewScanner(testkit.Must(server.StdoutPipe()))
	if err := server.Start(); err != nil {
		return err
	}
	defer func() {
		stop()
		_ = server.Wait() // it says that it was killed
	}()
	if !announcement.Scan() {
		return errors.New("the server has not started")
	}

	passes := func(name string) (bool, []byte) {
		out, err := exec.CommandContext(ctx, tests, "-test.v", "-test.run", "^"+name+"$", "-test.timeout", "2m").CombinedOutput()
		return err == nil && strings.Contains(string(out), "--- PASS: "+name+" "), out
	}
	// Most of them sleep, so they run side by side. Some share a topic or count on timing, so one that fails is tried again alone.
	passed := make([]bool, len(names))
	var running errgroup.Group
	running.SetLimit(8)
	for i, name := range names {
		running.Go(func() error {
			passed[i], _ = passes(name)
			return nil
		})
	}
	err := running.Wait()
	for i, name := range names {
		var out []byte
		if !passed[i] {
			fmt.Println("trying again:", name)
			passed[i], out = passes(name)
		}
		if passed[i] {
			fmt.Print(passMark)
		} else {
			fmt.Printf("%s failed:\n%s\n", name, out[max(len(out)-1500, 0):])
		}
	}
	return err
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	request := testkit.Must(unix.NewIfreq("lo"))
	request.SetUint16(unix.IFF_UP)
	return errors.Join(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request), unix.Close(socket))
}
