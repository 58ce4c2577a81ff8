// Package gcpace has the garbage collector run less often while the heap is small, and more often while a worker is full.
//
// By default it runs whenever the heap has doubled. A busy worker allocates many times what it
// keeps, so that is every few thousand messages. A full one would take twice the memory that it needs.
package gcpace

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

const (
	defaultPercent = 100
	// pacedPercent keeps an idle worker small. A busy one reaches the memory limit first.
	pacedPercent = 400
	noLimit      = math.MaxInt64
)

// Start lets the runtime take about floor bytes before it collects, until stop is called. It takes more if it
// needs over two thirds of that. It does nothing if the user or the program has set a pace or a limit.
func Start(floor int) (stop func()) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" || percent() != defaultPercent || debug.SetMemoryLimit(-1) != noLimit {
		return func() {}
	}
	debug.SetGCPercent(pacedPercent)
	p := &pacer{floor: int64(floor), limit: noLimit}
	p.adjust()
	return p.stop
}

// pacer moves the soft memory limit, and not the percentage, since it can miss a collection.
// An old limit then costs an early collection, where an old percentage would multiply a heap that has grown.
type pacer struct {
	floor   int64
	mu      sync.Mutex
	limit   int64
	stopped bool
}

// adjust runs after a collection.
func (p *pacer) adjust() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped || debug.SetMemoryLimit(-1) != p.limit || percent() != pacedPercent { // the program has set its own
		p.restore()
		return
	}
	p.limit = limitFor(p.floor, needed())
	debug.SetMemoryLimit(p.limit)
	// The smallest objects are swept first. A pointer keeps this one from sharing its memory with others.
	runtime.AddCleanup(new(*byte), (*pacer).adjust, p)
}

func (p *pacer) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.restore()
}

func (p *pacer) restore() {
	if p.stopped {
		return
	}
	p.stopped = true
	if percent() == pacedPercent {
		debug.SetGCPercent(defaultPercent)
	}
	if debug.SetMemoryLimit(-1) == p.limit {
		debug.SetMemoryLimit(noLimit)
	}
}

// limitFor lets a heap that is much larger than floor about double, as by default.
func limitFor(floor, needed int64) int64 {
	return max(floor, needed+max(floor/3, needed-floor/2))
}

// needed is the live heap, and all that the limit counts beside the heap.
func needed() int64 {
	const classes = "/memory/classes/"
	heap := read(classes+"heap/objects:bytes", classes+"heap/free:bytes", classes+"heap/released:bytes")
	return read("/gc/heap/live:bytes", classes+"total:bytes") - heap
}

func percent() int64 { return read("/gc/gogc:percent") }

// read adds up metrics, which it reads at one moment.
func read(names ...string) (sum int64) {
	samples := make([]metrics.Sample, len(names))
	for i, name := range names {
		samples[i].Name = name
	}
	metrics.Read(samples)
	for _, sample := range samples {
		sum += int64(sample.Value.Uint64())
	}
	return sum
}
