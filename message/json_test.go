package message_test

import (
	"encoding/json"
	"errors"
	"math/big"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/message"
)

// quoting has fields whose errors from encoding/json quote the text that they fail on.
type quoting struct {
	B []byte
	E int
	G *big.Int
	I netip.Addr
	K map[int]*string
	N json.Number
	O map[string]*json.Number
	T time.Time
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
		_, err := message.JSON[quoting]{}.Decode([]byte(text))
		require.Error(t, err, text)
		assert.NotContains(t, err.Error(), "secret")
	}
	_, err := message.JSON[[]refusing]{}.Decode([]byte(`[1]`))
	require.ErrorIs(t, err, errRefused)
	assert.NotContains(t, err.Error(), "secret")
}
