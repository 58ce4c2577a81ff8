package browser

import (
	"sync"
	"testing"

	"github.com/reprise/reprise/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type step struct {
	name string
	run  func(*shop, *testing.T)
}

// The steps share one browser, and one shop that starts in trouble. Each sequence puts its own services right.
func TestTheConsoleInABrowser(t *testing.T) {
	s := startShop(t)
	inTurn := func(steps ...step) func() {
		return func() {
			for _, step := range steps {
				t.Run(step.name, func(t *testing.T) { step.run(s, t) })
			}
		}
	}
	var apart sync.WaitGroup
	defer apart.Wait()
	apart.Go(inTurn(step{"old data is marked, and a job for a stopped service can be cancelled", (*shop).outlastsOutages}))
	inTurn(
		step{"it opens on what needs a person", (*shop).opensOnTrouble},
		step{"every screen fits a phone", (*shop).fitsAPhone},
	)()
	s.billingFixed.Store(true) // early, since its finding takes some seconds to clear
	together(inTurn(
		step{"any id can be linked to", (*shop).linksToAnyID},
		step{"a key leads to a stalled flow, which is resumed", (*shop).resumesAFlowFoundByKey},
		step{"a loss is repaired from the opening screen", (*shop).repairsALoss},
		step{"an audit finds a loss, which is accepted", (*shop).acceptsALoss},
		step{"a handler is rerun", (*shop).rerunsAHandler},
		step{"a handler is paused and resumed by keyboard alone", (*shop).pausesByKeyboard},
	), inTurn(
		step{"users' text stays text", (*shop).keepsTextAsText},
		step{"redriven letters are followed to their outcome", (*shop).followsRedrives},
		step{"a double click sends one letter", (*shop).sendsOneLetterForADoubleClick},
		step{"a confirmation names what it acts on", (*shop).namesWhatItActsOn},
		step{"a resume that fails says so, and leaves typing alone", (*shop).reportsAFailedResume},
		step{"a letter is read and corrected where bodies are allowed", (*shop).correctsALetter},
		step{"letters are discarded, and the rest redriven", (*shop).emptiesTheDeadLetters},
	), inTurn(
		step{"released posts are followed to their outcome", (*shop).followsReleases},
		step{"a replay sends what was confirmed, by the server's clock", (*shop).replaysWhatWasConfirmed},
		step{"a cancelled job is listed after a reload", (*shop).listsACancelledJob},
		step{"a timer is shown, and is no trouble", (*shop).showsATimer},
	))
	inTurn(
		step{"it is green when all is well", (*shop).isGreenWhenHealthy},
		step{"what cannot be checked is not green", (*shop).showsNothingUncheckedAsGreen},
		step{"an old snapshot is marked, though nothing has failed", (*shop).marksAnOldSnapshotThatHasNoError},
		step{"a dry run and an erase are described as such", (*shop).describesJobsOfTheCommandLine},
	)()
}
