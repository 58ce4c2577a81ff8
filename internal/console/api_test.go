package console_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/console"
	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/testenv/replaytest"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
)

// api calls one console.
type api struct {
	t   *testing.T
	url string
}

func (a api) post(call, format string, values ...any) answer {
	return request(a.t, "POST", a.url+"/api/"+call, fmt.Sprintf(format, values...))
}

type task struct {
	ID, Phase, Error string
	Count            int
	Outcomes         struct{ Handled, Failed int }
}

// finish waits until the task of an answer is no longer active, and requires that it has not failed.
func (a api) finish(started answer) task {
	a.t.Helper()
	last := a.await(started)
	require.Empty(a.t, last.Error)
	return last
}

func (a api) await(started answer) (last task) {
	a.t.Helper()
	require.Equal(a.t, http.StatusOK, started.status, started.body)
	require.NoError(a.t, json.Unmarshal([]byte(started.body), &last))
	workertest.Await(a.t, "the task ends", func() bool {
		require.NoError(a.t, json.Unmarshal([]byte(a.post("task", `{"id":%q}`, last.ID).body), &last))
		return last.Phase == "counted" || last.Phase == "done" || last.Phase == "failed"
	})
	return last
}

// count proposes an action until its dry run is answered, for a console with a short Wait.
func (a api) count(format string, values ...any) (counted task) {
	a.t.Helper()
	workertest.Await(a.t, "the dry run is answered", func() bool {
		counted = a.await(a.post("propose", format, values...))
		return counted.Phase == "counted"
	})
	return counted
}

func TestManyPagesShareOneQueryOfEachKind(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	rig.Start("shop")
	replaytest.AwaitLeaders(rig, "shop")
	page := api{t, serve(t, rig, &console.Console{Refresh: time.Hour})}
	var pages sync.WaitGroup
	for range 20 {
		pages.Go(func() {
			rig.Await("the page has a snapshot", func() bool { return strings.Contains(page.post("overview", "{}").body, `"counting":false`) })
			assert.Equal(t, http.StatusOK, page.post("jobs", "{}").status)
		})
	}
	pages.Wait()
	assert.Equal(t, map[replay.Type]int{replay.TypeStatus: 1, replay.TypeJobs: 1}, commands(rig))
}

// commands counts those on the control topic by type.
func commands(rig *workertest.Rig) map[replay.Type]int {
	counts := make(map[replay.Type]int)
	for _, msg := range rig.ReadAll(rig.ControlTopic()) {
		var command replay.Command
		require.NoError(rig.T, json.Unmarshal(msg.Body, &command))
		counts[command.Type]++
	}
	return counts
}

func TestAnIdlePageAsksAboutEachLetterAndParkedPostOnce(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	fragile := replaytest.StartFragile(rig, "it is broken")
	rig.Produce(workertest.Record(fragile.Topic, "dead", "", ""))
	rig.AwaitCommitted("fragile", fragile.Topic, 1)
	_, err := fragile.Store().Park(t.Context(), message.Record{Topic: "out"}, errors.New("it is too large"))
	require.NoError(t, err)
	page := api{t, serve(t, rig, &console.Console{Refresh: 100 * time.Millisecond})}

	versions := make(map[int64]bool)
	rig.Await("five snapshots have both findings, with their causes", func() bool {
		body := page.post("overview", "{}").body
		var overview struct{ Version int64 }
		require.NoError(t, json.Unmarshal([]byte(body), &overview))
		if strings.Contains(body, "it is broken") && strings.Contains(body, "it is too large") {
			versions[overview.Version] = true
		}
		return len(versions) == 5
	})
	asked := commands(rig)
	assert.Equal(t, 1, asked[replay.TypeTrace])
	assert.Equal(t, 1, asked[replay.TypeParked])
}

func TestAReleaseByErrorReportsThePostsThatFailForAnotherCause(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	shop := rig.Start("shop")
	for _, cause := range []string{"it is too large", "it is too large", "it is not selected"} {
		_, err := shop.Store().Park(t.Context(), message.Record{Topic: rig.Name("missing")}, errors.New(cause))
		require.NoError(t, err)
	}
	replaytest.AwaitLeaders(rig, "shop")
	page := api{t, serve(t, rig, &console.Console{})}

	counted := page.finish(page.post("propose", `{"kind":"release","service":%q,"error":"too large"}`, rig.Name("shop")))
	released := page.finish(page.post("confirm", `{"id":%q}`, counted.ID))
	assert.Zero(t, released.Count)
	assert.Equal(t, 2, released.Outcomes.Failed)
}

func TestOnlyWhatWasCountedRunsAndOnlyOnce(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	out, shop := rig.Topic("out", 2), rig.Start("shop")
	replaytest.Deposit(rig, shop.Store(), out, 3)
	replaytest.AwaitLeaders(rig, "shop")
	page := api{t, serve(t, rig, &console.Console{})}

	counted := page.finish(page.post("propose", `{"kind":"replay","service":%q,"from":"1h ago","to":"2999-01-01T00:00:00Z"}`, rig.Name("shop")))
	require.Equal(t, 3, counted.Count)
	replaytest.Deposit(rig, shop.Store(), out, 4)
	for range 2 {
		assert.Equal(t, task{ID: counted.ID, Phase: "done", Count: 3}, page.finish(page.post("confirm", `{"id":%q}`, counted.ID)))
	}
	assert.Len(t, rig.ReadAll(out.Name()), 3+4+3)
}

func TestLettersFromAWorkerWithASlowClockAreNotDiscardedUncounted(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	fragile, service := replaytest.StartFragile(rig, "it is broken"), rig.Name("fragile")
	rig.Produce(workertest.Record(fragile.Topic, "counted", "", ""))
	late := rig.DeadLetters("fragile", 1)[0]
	page := api{t, serve(t, rig, &console.Console{})}
	rig.AwaitCommitted("fragile", fragile.Topic, 1)
	counted := page.finish(page.post("propose", `{"kind":"discard","service":%q}`, service))

	late.ID, late.FailedAt = "late", late.FailedAt.Add(-2*time.Minute)
	require.NoError(t, replaytest.Producer(rig).Send(t.Context(), late.Record(service+".dead")))
	assert.Contains(t, page.await(page.post("confirm", `{"id":%q,"reason":"tests"}`, counted.ID)).Error, "2 match now, and 1 were confirmed")
	assert.Empty(t, rig.ReadAll(service+".redrive"))
}

func TestAReplayToWhichASlowClockHasAddedSendsNothing(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	out, shop := rig.Topic("out", 2), rig.Start("shop")
	replaytest.Deposit(rig, shop.Store(), out, 3)
	replaytest.AwaitLeaders(rig, "shop")
	page := api{t, serve(t, rig, &console.Console{})}
	counted := page.finish(page.post("propose", `{"kind":"replay","service":%q,"from":"1h"}`, rig.Name("shop")))

	replaytest.DepositBackdated(rig, shop.Store(), out)
	assert.Contains(t, page.await(page.post("confirm", `{"id":%q}`, counted.ID)).Error, "4 match now, and 3 were confirmed")
	assert.Len(t, rig.ReadAll(out.Name()), 3+1)
}

func TestARepairThatCannotBeCountedAgainIsNotAttempted(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	fragile := replaytest.StartFragile(rig, "it is broken")
	page := api{t, serve(t, rig, &console.Console{Wait: 500 * time.Millisecond})}
	counted := page.count(`{"kind":"repair","service":%q,"from":"1h"}`, rig.Name("fragile"))

	fragile.Stop()
	page.post("confirm", `{"id":%q}`, counted.ID)
	var last task
	var phases []string
	rig.Await("it fails", func() bool {
		require.NoError(t, json.Unmarshal([]byte(page.post("task", `{"id":%q}`, counted.ID).body), &last))
		phases = append(phases, last.Phase)
		return last.Phase == "failed"
	})
	assert.Contains(t, last.Error, "no worker answers")
	assert.NotContains(t, strings.Join(phases, " "), "recounting running", "a worker that came back then would repair uncounted")
}

func TestACancelDuringTheRecountEndsItsDryRunAndSendsNothing(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	out, shop := rig.Topic("out", 2), rig.Start("shop")
	replaytest.Deposit(rig, shop.Store(), out, 3)
	replaytest.AwaitLeaders(rig, "shop")
	page := api{t, serve(t, rig, &console.Console{})}
	counted := page.finish(page.post("propose", `{"kind":"replay","service":%q,"from":"1h"}`, rig.Name("shop")))

	shop.Stop()
	confirmed := page.post("confirm", `{"id":%q}`, counted.ID)
	rig.Await("the recount is on the topic", func() bool { return commands(rig)[replay.TypeReplay] == 2 })
	require.Equal(t, http.StatusOK, page.post("cancel", `{"id":%q,"service":%q}`, counted.ID, rig.Name("shop")).status)
	assert.Equal(t, task{ID: counted.ID, Phase: "done"}, page.finish(confirmed))
	rig.Await("a cancel follows it", func() bool { return commands(rig)[replay.TypeCancel] == 1 })

	var recount, cancel replay.Command
	for _, msg := range rig.ReadAll(rig.ControlTopic()) {
		var command replay.Command
		require.NoError(t, json.Unmarshal(msg.Body, &command))
		switch command.Type {
		case replay.TypeReplay:
			recount = command
		case replay.TypeCancel:
			cancel = command
		}
	}
	assert.True(t, recount.DryRun, "the replay itself was not sent")
	assert.Equal(t, recount.ID, cancel.Job)
}

func TestADryRunThatIsNotAnsweredPromisesNoRun(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	rig.Start("shop")
	replaytest.AwaitLeaders(rig, "shop")
	page := api{t, serve(t, rig, &console.Console{Wait: time.Millisecond})}
	problem := page.await(page.post("propose", `{"kind":"replay","service":"absent","from":"1h"}`)).Error
	assert.Contains(t, problem, "no worker answers for absent")
	assert.NotContains(t, problem, "runs if")
}

func TestALongListOfIDsThatWaitedForItsServiceSaysWhatWasNotSent(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	shop := rig.Start("shop")
	replaytest.AwaitLeaders(rig, "shop")
	page := api{t, serve(t, rig, &console.Console{Wait: 500 * time.Millisecond, Refresh: 100 * time.Millisecond})}
	ids := make([]string, protocol.MaxCommandBytes/500)
	for i := range ids {
		ids[i] = fmt.Sprintf(`"%0600d"`, i)
	}
	counted := page.count(`{"kind":"replay","service":%q,"ids":[%s]}`, rig.Name("shop"), strings.Join(ids, ","))

	shop.Stop()
	confirmed := page.post("confirm", `{"id":%q}`, counted.ID)
	rig.Await("it waits", func() bool {
		return strings.Contains(page.post("task", `{"id":%q}`, counted.ID).body, `"phase":"waiting"`)
	})
	rig.Start("shop")
	assert.Contains(t, page.await(confirmed).Error, "those after the one that waited were not sent")
}

func TestAnActionThatCouldReachMoreThanWasMeantIsRefused(t *testing.T) {
	t.Parallel()
	page := api{t, serve(t, workertest.Embedded(t), &console.Console{})}
	for _, test := range []struct{ call, body, problem string }{
		{"propose", `{"kind":"redrive","service":"shop","eror":"x"}`, `unknown field "eror"`},
		{"propose", `{"kind":"replay","service":"shop"}`, "needs a selector"},
		{"propose", `{"kind":"replay","service":"shop","from":"1h","error":"x"}`, "takes no ref or error"},
		{"propose", `{"kind":"replay","service":"shop","from":"1h","handler":"x"}`, `"handler"`},
		{"propose", `{"kind":"replay","service":"shop","from":"2999-01-01T00:00:00Z"}`, "in the future"},
		{"propose", `{"kind":"redrive","service":"shop","causation_ids":["x"]}`, "takes no posters, causation ids"},
		{"propose", `{"kind":"erase","service":"shop"}`, "is none of"},
		{"run", `{"kind":"replay","service":"shop","from":"1h"}`, "needs a dry run"},
		{"run", `{"kind":"redrive","service":"shop","ids":["x"]}`, "needs a dry run"},
		{"run", `{"kind":"discard","service":"shop","ids":["x"],"ref":"y"}`, "needs a dry run"},
		{"confirm", `{"id":"replay-unknown"}`, "no longer knows"},
	} {
		refused := page.post(test.call, "%s", test.body)
		assert.NotEqual(t, http.StatusOK, refused.status, test.body)
		assert.Contains(t, refused.body, test.problem, test.body)
	}
}

func TestABodyIsReadAndCorrectedOnlyIfBodiesAreAllowed(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	fragile, service := replaytest.StartFragile(rig, "it is broken"), rig.Name("fragile")
	hiding, showing := api{t, serve(t, rig, &console.Console{})}, api{t, serve(t, rig, &console.Console{Bodies: true})}
	bodies := map[string]string{"text": "a secret\n\tin two lines", "crlf": "a secret\r\nin two lines", "base64": "a secret\x00\xff\r"}
	for encoding, body := range bodies {
		rig.Produce(workertest.Record(fragile.Topic, encoding, "a secret key", body))
	}
	rig.AwaitCommitted("fragile", fragile.Topic, int64(len(bodies)))
	fragile.Fixed.Store(true)

	listed := hiding.post("dead", `{"service":%q}`, service).body
	assert.NotContains(t, listed, "secret")
	var list struct{ Items []struct{ ID, Ref string } }
	require.NoError(t, json.Unmarshal([]byte(listed), &list))
	require.Len(t, list.Items, len(bodies))
	for _, item := range list.Items {
		const read, correct = `{"service":%q,"ref":%q}`, `{"kind":"redrive","service":%q,"ref":%q,"body":%s}`
		var letter struct{ Body json.RawMessage }
		require.NoError(t, json.Unmarshal([]byte(showing.post("letter", read, service, item.Ref).body), &letter))
		assert.Contains(t, string(letter.Body), `"encoding":"`+item.ID)
		assert.Equal(t, http.StatusForbidden, hiding.post("letter", read, service, item.Ref).status)
		assert.Equal(t, http.StatusForbidden, hiding.post("propose", correct, service, item.Ref, letter.Body).status)

		counted := showing.finish(showing.post("propose", correct, service, item.Ref, letter.Body))
		assert.Equal(t, 1, showing.finish(showing.post("confirm", `{"id":%q}`, counted.ID)).Outcomes.Handled)
		assert.Equal(t, bodies[item.ID], string((<-fragile.Handled).Body), "what was not edited comes back byte for byte")
	}
}

func TestAWorkersSettingAllowsBodies(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	rig.StartWith(rig.Config("shop", "CONSOLE_ADDR=127.0.0.1:0", "CONSOLE_BODIES=true"))
	assert.Contains(t, api{t, servedURL(rig)}.post("overview", "{}").body, `"bodies":true`)
}

func servedURL(rig *workertest.Rig) string {
	rig.AwaitLog("the console is served")
	_, rest, _ := strings.Cut(rig.Log.String(), " url=")
	return strings.Fields(rest)[0]
}
