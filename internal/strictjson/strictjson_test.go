package strictjson_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/strictjson"
)

func FuzzTextIsReadAsEncodingJSONReadsIt(f *testing.F) {
	for _, text := range []string{
		``, `{}`, ` [ ] `, `null`, `"{}"`, `{} {}`, `{"a":1,}`, `[1 , [2,{"a":"]"}],"\"" ]`, ` { "a" : {"b":[]} , "a":-1e5, "\u0062":null}`,
		"{\"\xff\":\"\xff\"}", `{"\ud800":"\ud800"}`, "[\"\n\"]", strings.Repeat("[", 10_001) + strings.Repeat("]", 10_001),
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		original := string(text)
		require.Equal(t, json.Valid(text), strictjson.Valid(text))

		var object map[string]json.RawMessage
		fields, err := strictjson.Fields(text)
		require.Equal(t, json.Unmarshal(text, &object) == nil && object != nil, err == nil)
		last := make(map[string]json.RawMessage)
		for _, field := range fields {
			last[field.Name] = field.Value
		}
		if err == nil {
			assert.Equal(t, object, last)
		}

		var array []json.RawMessage
		elements, err := strictjson.Elements(text)
		require.Equal(t, json.Unmarshal(text, &array) == nil && array != nil, err == nil)
		if err == nil {
			assert.Equal(t, array, append([]json.RawMessage{}, elements...))
		}
		assert.Equal(t, original, string(text))
	})
}
