package gcpace

import (
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const mebibyte = 1 << 20

// onDefaults undoes what the environment of the test run has set.
func onDefaults(t *testing.T) {
	t.Setenv("GOGC", "")
	t.Setenv("GOMEMLIMIT", "")
	pace, limit := debug.SetGCPercent(defaultPercent), debug.SetMemoryLimit(noLimit)
	t.Cleanup(func() {
		debug.SetGCPercent(pace)
		debug.SetMemoryLimit(limit)
	})
}

func limit() int64 { return debug.SetMemoryLimit(-1) }

func collectUntil(t *testing.T, settled func() bool) {
	require.Eventually(t, func() bool { runtime.GC(); return settled() }, time.Minute, time.Millisecond)
}

func TestTheLimitFollowsTheLiveHeap(t *testing.T) {
	onDefaults(t)
	const floor = 64 * mebibyte
	stop := Start(floor)
	assert.EqualValues(t, floor, limit())
	kept := make([]byte, 2*floor)
	collectUntil(t, func() bool { return limit() > 3*floor })
	runtime.KeepAlive(kept)
	collectUntil(t, func() bool { return limit() == floor })
	stop()
	assert.EqualValues(t, defaultPercent, percent())
	assert.EqualValues(t, noLimit, limit())
}

func TestMemoryGrowsToTheFloorThenByAThirdOfItAndThenAboutDoubles(t *testing.T) {
	assert.EqualValues(t, 150, limitFor(150, 40))
	assert.EqualValues(t, 170, limitFor(150, 120))
	assert.EqualValues(t, 1925, limitFor(150, 1000))
}

func TestALimitThatTheProgramSetsLaterEndsThePacing(t *testing.T) {
	onDefaults(t)
	stop := Start(64 * mebibyte)
	debug.SetMemoryLimit(1 << 40)
	collectUntil(t, func() bool { return percent() == defaultPercent })
	stop()
	assert.EqualValues(t, 1<<40, limit())
}

func TestAPaceThatTheProgramSetsLaterEndsThePacingAndStays(t *testing.T) {
	onDefaults(t)
	stop := Start(64 * mebibyte)
	defer stop()
	debug.SetGCPercent(50)
	collectUntil(t, func() bool { return limit() == noLimit })
	stop()
	assert.EqualValues(t, 50, percent())
}

func TestAPaceOrALimitThatTheUserSetIsLeftAlone(t *testing.T) {
	for name, set := range map[string]func(*testing.T){
		"GOGC":         func(t *testing.T) { t.Setenv("GOGC", "100") },
		"GOMEMLIMIT":   func(t *testing.T) { t.Setenv("GOMEMLIMIT", "off") },
		"SetGCPercent": func(*testing.T) { debug.SetGCPercent(50) },
		"a limit":      func(*testing.T) { debug.SetMemoryLimit(1 << 40) },
	} {
		t.Run(name, func(t *testing.T) {
			onDefaults(t)
			set(t)
			before := percent()
			stop := Start(1 << 40)
			assert.Equal(t, before, percent())
			stop()
			assert.Equal(t, before, percent())
		})
	}
}
