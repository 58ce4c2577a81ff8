package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/reprise/reprise/internal/chaos/check"
)

const (
	// kibibytePadding brings a body to about 1 KiB.
	kibibytePadding = 1024 - 40
	memoryKeys      = 1000
	fewRows         = 16

	memoryLimit = 256 << 20
	// allowedGrowth is how much more memory ten times the work may take.
	allowedGrowth = 1.2
)

// Peaks is a worker's peak resident memory, in bytes, for a tenth of some work and for all of it.
type Peaks struct{ Tenth, Whole int64 }

// String gives mebibytes.
func (p Peaks) String() string {
	return fmt.Sprintf("peak memory %.1f MiB for a tenth, and %.1f MiB for the whole (%+.0f%%)",
		float64(p.Tenth)/(1<<20), float64(p.Whole)/(1<<20), 100*(float64(p.Whole)/float64(p.Tenth)-1))
}

// Err is nil if the memory is flat, and under the limit.
func (p Peaks) Err() error {
	if max(p.Tenth, p.Whole) >= memoryLimit || float64(p.Whole) > allowedGrowth*float64(p.Tenth) {
		return fmt.Errorf("%s: that is over %d MiB, or grows by over %.0f%%", p, memoryLimit>>20, 100*(allowedGrowth-1))
	}
	return nil
}

// Memory has one worker on default settings work off a backlog of 1 KiB records, and another
// a tenth of it. With stuck, the first command never ends, and holds its key and its partition's offset.
func Memory(ctx context.Context, setup Setup, backlog int, stuck bool) (peaks Peaks, err error) {
	if peaks.Tenth, err = workOff(ctx, setup, backlog/10, stuck); err == nil {
		peaks.Whole, err = workOff(ctx, setup, backlog, stuck)
	}
	return peaks, err
}

func workOff(ctx context.Context, setup Setup, backlog int, stuck bool) (int64, error) {
	t, err := setup.begin(ctx, check.Plan{Commands: backlog, Keys: memoryKeys, Services: 1, RowEvery: fewRows})
	if err != nil {
		return 0, err
	}
	defer t.end()
	if err := t.newLoad(0, kibibytePadding).send(ctx, 0, backlog); err != nil {
		return 0, err
	}
	free := backlog
	if stuck {
		free -= (backlog + memoryKeys - 1) / memoryKeys
	}
	t.say("working off a backlog of %d, of which %d are stuck", backlog, backlog-free)
	m, err := t.fleet.add(0, Conduct{Quirks: map[int]Quirk{0: {Stick: stuck}}})
	if err == nil {
		err = t.awaitReceipts(ctx, free)
	}
	if err != nil {
		return 0, err
	}
	peak, err := m.process().peakMemory()
	t.say("%d handlers entered, with a peak of %d MiB", t.entered(), peak>>20)
	return peak, errors.Join(err, t.fleet.err())
}

func (t *trial) receipts(ctx context.Context) (count int) {
	ends, _ := t.admin.ListEndOffsets(ctx, t.plan.Receipts()) // the caller asks again
	ends.Each(func(end kadm.ListedOffset) { count += int(max(end.Offset, 0)) })
	return count
}

// awaitReceipts waits until there are n, for as long as more keep coming.
func (t *trial) awaitReceipts(ctx context.Context, n int) (err error) {
	for count := 0; count < n && err == nil; {
		last := count
		err = t.await(ctx, fmt.Sprintf("there are %d receipts, and not %d", n, last), func() bool {
			time.Sleep(50 * time.Millisecond)
			count = t.receipts(ctx)
			return count > last
		})
	}
	return err
}

// Window replays a window of 1 KiB messages by control command, at rate a second, and kills
// the leader a third of the way. It first replays a tenth of the window, to compare the leaders' memory.
func Window(ctx context.Context, setup Setup, messages, rate int) (peaks Peaks, err error) {
	t, err := setup.begin(ctx, check.Plan{Commands: messages, Keys: memoryKeys, Services: 1, RowEvery: fewRows}, shortTimeouts...)
	if err != nil {
		return peaks, err
	}
	defer t.end()
	w := window{load: t.newLoad(0, kibibytePadding), from: time.Now(), rate: rate}
	for _, part := range []struct {
		end  int
		peak *int64
	}{{messages / 10, &peaks.Tenth}, {messages, &peaks.Whole}} {
		if err := w.fill(ctx, part.end); err != nil {
			return peaks, err
		}
		if *part.peak, err = w.replay(ctx, part.end == messages); err != nil {
			return peaks, err
		}
	}
	verdict, err := t.judge(ctx, w.requests)
	t.say("%s", verdict)
	return peaks, errors.Join(err, verdict.Err())
}

// window is the posts of the commands that have been handled since from.
type window struct {
	*load
	from     time.Time
	rate     int
	commands []int
}

// fill has the commands up to end handled, and then starts new workers, whose peak is the replay's alone.
func (w *window) fill(ctx context.Context, end int) error {
	w.say("handling %d commands", end-len(w.commands))
	err := w.fleet.grow(ctx, Conduct{})
	if err == nil {
		err = w.send(ctx, len(w.commands), end)
	}
	if err == nil {
		err = w.awaitCaughtUp(ctx)
	}
	if err != nil {
		return err
	}
	for command := len(w.commands); command < end; command++ {
		w.commands = append(w.commands, command)
	}
	for _, m := range w.fleet.all() {
		w.fleet.drain(m)
	}
	return w.fleet.grow(ctx, Conduct{})
}

func (w *window) replay(ctx context.Context, killLeader bool) (peak int64, err error) {
	measure := func() {
		for _, m := range w.fleet.all() {
			own, failure := m.process().peakMemory()
			peak, err = max(peak, own), errors.Join(err, failure)
		}
	}
	before, size := w.receipts(ctx), len(w.commands)
	w.say("replaying %d messages", size)
	w.request(ctx, check.Request{ID: fmt.Sprint("window-", size), Commands: w.commands}, selectors{From: w.from, Rate: w.rate})
	if killLeader {
		if err := w.awaitReceipts(ctx, before+size/3); err != nil {
			return 0, err
		}
		measure()
		leader := w.fleet.leader(0)
		if leader == nil {
			return 0, errors.New("a replay is running, and no worker says that it leads")
		}
		w.fleet.remove(leader, syscall.SIGKILL)
		resent := w.receipts(ctx) - before
		if w.say("killed the leader after %d", resent); resent >= size {
			return 0, errors.New("the replay was over before the leader could be killed: lower the rate")
		}
	}
	err = errors.Join(err, cmp.Or(w.awaitReceipts(ctx, before+size), w.awaitResults(ctx)))
	measure()
	w.say("%d were resent, with a peak of %d MiB", w.receipts(ctx)-before, peak>>20)
	return peak, err
}
