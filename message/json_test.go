package message_test

import (
	"encoding/json"
	"errors"
	"math/big"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/message"
)

type embedded struct{ E int }

// everyKind has a field for each rule of encoding/json. Short names help the fuzzer.
type everyKind struct {
	embedded
	A  any
	B  []byte
	C  [2]int8
	D  time.Duration
	F  float32
	G  *big.Int
	I  netip.Addr
	K  map[int]*string
	N  json.Number
	O  map[string]*json.Number
	P  json.Number `json:",string"`
	Q  int64       `json:",string"`
	R  json.RawMessage
	S  string `json:"s_s"`
	T  time.Time
	X  []everyKind
	No int `json:"-"`
}

func FuzzJSONDecodesAsEncodingJSONDoes(f *testing.F) {
	for _, member := range []string{
		`"e":1`, `"A":[1e3,{"a":null}]`, `"A":1e999`, `"B":"AQ=="`, `"B":[1,2]`, `"B":"AQ"`, `"C":[1]`, `"C":[1,2,3]`, `"C":[300]`, `"D":5`, `"D":"5s"`, `"F":1e39`,
		`"G":12345678901234567890123`, `"I":"::1"`, `"I":1`, `"K":{"1":"a","1":null}`, `"K":{"x":"a"}`, `"N":1.50`, `"N":"12"`, `"N":"x"`, `"N":1,"N":null`, `"N":{}`,
		`"O":{"a":1,"b":null}`, `"P":"7"`, `"P":7`, `"Q":"7"`, `"Q":7`, `"R": [1 ]`, `"R":null`, `"S_S":"\ud800"`, "\"s_s\":\"\xff\"", `"ss":"a"`,
		`"T":"2027-01-02T03:04:05+01:00"`, `"T":"2027-01-02 03:04:05Z"`, `"X":[{"E":1}],"X":[{"F":2}]`, `"No":1`, `"E":1.0`, `"E":1,`, `"E":1} {`,
	} {
		f.Add("{" + member + "}")
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.HasPrefix(text, "\ufeff") {
			return
		}
		var want *everyKind
		wantErr := json.Unmarshal([]byte(text), &want)
		got, err := message.JSON[everyKind]{}.Decode([]byte(text))
		require.Equal(t, wantErr == nil && want != nil, err == nil, "%v, and encoding/json: %v", err, wantErr)
		if err == nil {
			assert.Equal(t, *want, got)
		}
	})
}

var errRefused = errors.New("a secret was refused")

type refusing struct{}

func (*refusing) UnmarshalJSON([]byte) error { return errRefused }

func TestJSONErrorsQuoteNothingOfTheBody(t *testing.T) {
	for _, text := range []string{
		`{"B":"secret"}`, `{"E":"secret"}`, `{"G":"secret"}`, `{"I":"secret"}`, `{"K":{"secret":"a"}}`, `{"N":"secret"}`,
		`{"O":{"secret":true}}`, `{"Q":"secret"}`, `{"T":"secret"}`, `{"secret":secret}`, `{"secret":"\secret"}`,
	} {
		_, err := message.JSON[everyKind]{}.Decode([]byte(text))
		require.Error(t, err, text)
		assert.NotContains(t, err.Error(), "secret")
	}
	_, err := message.JSON[[]refusing]{}.Decode([]byte(`[1]`))
	require.ErrorIs(t, err, errRefused)
	assert.NotContains(t, err.Error(), "secret")
}
