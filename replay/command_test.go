package replay_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/replay"
)

const window = `{"type":"replay","service":"payment","topics":["shipments"],"from":"2027-01-02T01:40:00Z","dry_run":true}`

var asTyped = map[string]string{
	"a byte-order mark": "\ufeff" + window,
	"CRLF":              strings.ReplaceAll(window, ",", ",\r\n") + "\r\n",
	"an offset":         strings.Replace(window, "01:40:00Z", "07:10:00+05:30", 1),
	"no colon in it":    strings.Replace(window, "01:40:00Z", "02:40:00+0100", 1),
	"a space for the T": strings.Replace(window, "T01:40:00Z", " 01:40:00z", 1),
	"letter case":       strings.Replace(window, `"type":"replay"`, `"Type":"Replay"`, 1),
	"spaces in names":   strings.NewReplacer(`"payment"`, `" payment "`, `"shipments"`, `"shipments "`).Replace(window),
}

var malformed = map[string]string{
	`replay payment`:    "not valid JSON",
	`[` + window + `]`:  "not a JSON object",
	window + window:     "one JSON object in one record",
	"{\"id\":\"\xe9\"}": "not UTF-8",

	`{"service":"s"}`:                  `"type" is ""`,
	`{"type":"rewind","service":"s"}`:  `"type" is "rewind"`,
	`{"type":"leader","service":"s"}`:  `"type" is "leader"`,
	`{"type":"replay","topics":["t"]}`: `"service" is required`,
	`{"type":"replay","service":"s"}`:  "needs a selector",
	`{"type":"cancel","service":"s"}`:  `"job" is required`,
	`{"type":"trace","service":"*"}`:   `"ids" takes 1 to 100`,
	`{"type":"release","service":"s"}`: `"message_ids" takes 1 to 500`,

	`{"type":"replay","service":"*","topics":["t"]}`:                                            "is for one service",
	`{"type":"replay","service":"s","topics":["t"],"dryrun":true}`:                              `unknown field "dryrun"`,
	`{"type":"replay","service":"s","topics":["t"],"dry_run":"true"}`:                           `"dry_run" cannot be a JSON string`,
	`{"type":"replay","service":"s","topics":["t"],"dry_run":true,"DRY_RUN":false}`:             "given twice",
	`{"type":"replay","service":"s","topics":["t"],"causation_ids":null}`:                       "is null",
	`{"type":"replay","service":"s","topics":["t"],"causation_ids":[]}`:                         "is empty",
	`{"type":"replay","service":"s","causation_ids":["a",null]}`:                                "empty string",
	`{"type":"replay","service":"s","causation_ids":["\"a"],"quoted":true}`:                     "double quote",
	`{"type":"replay","service":"s","topics":["a b"]}`:                                          "not a topic name",
	`{"type":"replay","service":"s","topics":["t"],"rate":0}`:                                   "above 0",
	`{"type":"replay","service":"s","from":"2027-01-02T01:40:00"}`:                              "ambiguous",
	`{"type":"replay","service":"s","from":1798854000}`:                                         "not RFC 3339",
	`{"type":"replay","service":"s","from":"2027-01-02T02:00:00Z","to":"2027-01-02T01:00:00Z"}`: "not before",
	`{"type":"cancel","service":"s","job":"j","dry_run":true}`:                                  `unknown field "dry_run"`,
}

func TestACommandMeansTheSameHoweverItWasTyped(t *testing.T) {
	for name, text := range asTyped {
		command, err := replay.Parse([]byte(text))
		require.NoError(t, err, name)
		assert.Equal(t, replay.Command{
			Type: replay.TypeReplay, Service: "payment", Topics: []string{"shipments"}, DryRun: true,
			From: replay.Time{Time: time.Date(2027, 1, 2, 1, 40, 0, 0, time.UTC)},
		}, command, name)
	}
}

func TestASlipInACommandIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range malformed {
		_, err := replay.Parse([]byte(text))
		assert.ErrorContains(t, err, cause, text)
	}
	_, err := replay.Parse([]byte(window + strings.Repeat(" ", replay.MaxCommandBytes)))
	assert.ErrorContains(t, err, "over the limit")
}

func FuzzACommandThatIsTakenSurvivesEncoding(f *testing.F) {
	for _, text := range asTyped {
		f.Add([]byte(text))
	}
	for text := range malformed {
		f.Add([]byte(text))
	}
	f.Add([]byte(`{"type":"replay","service":"s","causation_ids":["\"\\xff\"","\" a\""],"quoted":true,"rate":0.5}`))
	f.Add([]byte(`{"type":"trace","service":"*","ids":["a"],"inbox_only":true}`))
	f.Add([]byte(`{"type":"parked","service":"s","after":"019b7c3e-0000-7000-8000-000000000000"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		command, err := replay.Parse(text)
		if err != nil || len(text) > replay.MaxCommandBytes/8 {
			return
		}
		encoded, err := command.Encode()
		require.NoError(t, err)
		again, err := replay.Parse(encoded)
		require.NoError(t, err, string(encoded))
		require.Equal(t, command, again)
	})
}

func FuzzAnIDOfAnyBytesSurvivesItsText(f *testing.F) {
	for _, id := range []string{"plain", " padded ", `"quoted"`, "\x00\xff", "\x1b[2J", "a\nb", "\u202eabc", `back\slash`, "\u00a0", "заказ-42"} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		if raw == "" || len(raw) > 1000 {
			return
		}
		text := replay.ID(raw).String()
		require.NotRegexp(t, `[\p{Cc}\p{Cf}]`, text)
		id, err := replay.ParseID(" " + text + "\r\n")
		require.NoError(t, err)
		require.Equal(t, raw, string(id))
	})
}
