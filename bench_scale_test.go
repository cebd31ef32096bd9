//go:build linux

package brock_test

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/brock/brock"
)

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}

func cpuTime(b *testing.B) time.Duration {
	b.Helper()
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// Each topic has a message, an attached consumer and a dead-letter topic. The
// reaper runs six times as often as by default, so that the idle spell has a pass in it.
func BenchmarkIdleTopics(b *testing.B) {
	const idle = 10 * time.Second
	for _, topics := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(topics), func(b *testing.B) {
			for b.Loop() {
				s := openStore(b, brock.Options{MaintenanceInterval: idle})
				bytes, goroutines := liveBytes(), runtime.NumGoroutine()
				var makers sync.WaitGroup
				for maker := range 50 {
					makers.Go(func() {
						for i := maker; i < topics; i += 50 {
							s.subscribe(brock.SubscriptionConfig{Topic: fmt.Sprint("t", i), Name: "s"})
							s.publish(fmt.Sprint("t", i), "hello")
						}
					})
				}
				makers.Wait()
				check(b, s.Verify(s.ctx)) // checkpoints now what would otherwise fall in the idle spell
				b.ReportMetric((liveBytes()-bytes)/float64(topics), "bytes/topic")
				b.ReportMetric(float64(runtime.NumGoroutine()-goroutines), "goroutines-added")
				before := cpuTime(b)
				time.Sleep(idle)
				b.ReportMetric(100*(cpuTime(b)-before).Seconds()/idle.Seconds(), "idle-cpu-%")
				check(b, s.Close())
			}
		})
	}
}

func init() {
	children["idle"] = func(dir string) {
		log := must(brock.Open(dir, brock.Options{}))
		time.Sleep(time.Second)
		fmt.Println(statusMB("VmRSS"))
		os.Exit(len(log.Stats().Topics))
	}
}

// The resident memory of a new process, this test binary, with an empty Log open.
func BenchmarkEmptyLog(b *testing.B) {
	for b.Loop() {
		var resident float64
		must(fmt.Sscan(string(must(childCommand(b, "idle", b.TempDir()).Output())), &resident))
		b.ReportMetric(resident, "resident-MB")
	}
}
