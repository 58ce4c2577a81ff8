package boxes

import (
	"fmt"

	"github.com/fxamacker/cbor/v2"
)

// The opaque parts of rows are CBOR with numbered fields. Strings are written as
// bytes, since ids and header names need not be UTF-8.
var (
	encoder = must(cbor.EncOptions{String: cbor.StringToByteString}.EncMode())
	decoder = must(cbor.DecOptions{
		ByteStringToString: cbor.ByteStringToStringAllowed,
		MaxArrayElements:   1 << 24,
	}.DecMode())
)

func encode[T Entry | content | Delivery](value *T) []byte { return must(encoder.Marshal(value)) }

func decode[T Entry | content | Delivery](data []byte, value *T) error {
	if len(data) == 0 {
		return nil
	}
	if err := decoder.Unmarshal(data, value); err != nil {
		return fmt.Errorf("a stored row is damaged: %w", err)
	}
	return nil
}

// must is for calls that fail only if this package's own types or options are wrong.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
