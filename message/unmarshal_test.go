package message

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestUsualBodiesGetTheFasterDecoder(t *testing.T) {
	type Base struct{ ID string }
	type order struct {
		*Base
		At     time.Time              `json:"placed_at,omitzero"`
		Prices map[string]json.Number `json:"prices,omitempty"`
		Parts  []order
		Rest   json.RawMessage
		Done   chan int `json:"-"`
	}
	assert.True(t, isOrdinary(reflect.TypeFor[order]()))
}

func TestAStructThatEmbedsItselfIsDecoded(t *testing.T) {
	type Node struct {
		*Node
		N int
	}
	got, err := JSON[Node]{}.Decode([]byte(`{"N":1}`))
	assert.NoError(t, err)
	assert.Equal(t, Node{N: 1}, got)
}
