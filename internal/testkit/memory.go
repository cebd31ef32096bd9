package testkit

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"
)

// WatchMemory samples the process's anonymous resident memory until the function
// that it returns is called, which gives the peak in MB. Only Linux reports it.
func WatchMemory(b *testing.B) func() float64 {
	b.Helper()
	debug.FreeOSMemory()
	stop, result := make(chan struct{}), make(chan float64)
	go func() {
		var peak float64
		for tick := time.Tick(10 * time.Millisecond); ; {
			peak = max(peak, StatusMB("RssAnon"))
			select {
			case <-tick:
			case <-stop:
				result <- peak
				return
			}
		}
	}()
	return func() float64 {
		close(stop)
		return <-result
	}
}

// StatusMB returns a figure of /proc/self/status, or 0 where there is none.
func StatusMB(field string) (kB float64) {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), field+":")
	_, _ = fmt.Sscan(rest, &kB)
	return kB * 1024 / 1e6
}

// AllocatedBy counts the whole process's allocations while f runs, so its callers must not be parallel.
func AllocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}
