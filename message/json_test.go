package message_test

import (
	"encoding/json"
	"errors"
	"math/big"
	"net/netip"
	"strconv"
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
		`"O":{"a":1,"b":null}`, `"R": [1 ]`, `"R":null`, `"S_S":"\ud800"`, "\"s_s\":\"\xff\"", `"ss":"a"`,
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

// cents reads its own number, which encoding/json gives it without the quotes of the option string.
type cents int64

func (c *cents) UnmarshalJSON(text []byte) error {
	n, _ := strconv.ParseInt(string(text), 10, 64)
	*c = cents(n)
	return nil
}

// code has both methods. Of the two, encoding/json calls UnmarshalJSON for a map's key.
type code string

func (c *code) UnmarshalJSON([]byte) error { *c = "json"; return nil }
func (c *code) UnmarshalText([]byte) error { *c = "text"; return nil }

type upperID struct{ ID int }

func decodesAsEncodingJSON[T any](text string) func(*testing.T) {
	return func(t *testing.T) {
		var want T
		wantErr := json.Unmarshal([]byte(text), &want)
		got, err := message.JSON[T]{}.Decode([]byte(text))
		require.Equal(t, wantErr == nil, err == nil, "%v, and encoding/json: %v", err, wantErr)
		if err == nil {
			assert.Equal(t, want, got)
		}
	}
}

//nolint:staticcheck // the odd tags are the subject
func TestJSONDecodesUnusualTypesAsEncodingJSONDoes(t *testing.T) {
	t.Run("string, on a type that reads itself", decodesAsEncodingJSON[[]struct {
		A cents `json:",string"`
	}](`[{"A":"150"}]`))
	t.Run("string, on a slice", decodesAsEncodingJSON[struct {
		A []int64 `json:",string"`
	}](`{"A":[1]}`))
	t.Run("string, with a sign", decodesAsEncodingJSON[struct {
		A int64 `json:",string"`
	}](`{"A":"+7"}`))
	t.Run("format", decodesAsEncodingJSON[struct {
		A time.Time `json:"a,format:RFC3339"`
	}](`{"a":"2027-01-02T03:04:05Z"}`))
	t.Run("case", decodesAsEncodingJSON[struct {
		A int `json:"a,case:strict"`
	}](`{"A":1}`))
	t.Run("embed", decodesAsEncodingJSON[struct {
		A upperID `json:",embed"`
	}](`{"A":{"ID":1}}`))
	t.Run("a name that encoding/json does not take", decodesAsEncodingJSON[map[string]*struct {
		Price int `json:"price_€"`
	}](`{"a":{"Price":1}}`))
	t.Run("names that differ in case", decodesAsEncodingJSON[struct {
		upperID
		Other int `json:"Id"`
	}](`{"id":1}`))
	t.Run("a key that reads itself", decodesAsEncodingJSON[map[code]int](`{"a":1}`))
	t.Run("a struct with no name and a method", decodesAsEncodingJSON[struct{ A struct{ time.Time } }](`{"A":"2027-01-02T03:04:05Z"}`))
}

// defaulted is the usual way to write UnmarshalJSON.
type defaulted struct{ N int }

func (d *defaulted) UnmarshalJSON(text []byte) error {
	type plain defaulted
	return json.Unmarshal(text, (*plain)(d))
}

func TestJSONNamesAWrongTypeInsideABodyThatReadsItself(t *testing.T) {
	_, err := message.JSON[defaulted]{}.Decode([]byte(`{"N":"secret"}`))
	assert.ErrorContains(t, err, "does not fit a field of type int")
}

var errRefused = errors.New("a secret was refused")

type refusing struct{}

func (*refusing) UnmarshalJSON([]byte) error { return errRefused }

func TestJSONErrorsQuoteNothingOfTheBody(t *testing.T) {
	for _, text := range []string{
		`{"B":"secret"}`, `{"E":"secret"}`, `{"G":"secret"}`, `{"I":"secret"}`, `{"K":{"secret":"a"}}`, `{"N":"secret"}`,
		`{"O":{"secret":true}}`, `{"T":"secret"}`, `{"secret":secret}`, `{"secret":"\secret"}`,
	} {
		_, err := message.JSON[everyKind]{}.Decode([]byte(text))
		require.Error(t, err, text)
		assert.NotContains(t, err.Error(), "secret")
	}
	_, err := message.JSON[[]refusing]{}.Decode([]byte(`[1]`))
	require.ErrorIs(t, err, errRefused)
	assert.NotContains(t, err.Error(), "secret")
}
