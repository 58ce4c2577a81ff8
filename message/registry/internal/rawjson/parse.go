package rawjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	// The validator computes every digit of a number, and 1e999999 has a million.
	maxDigits = 1000
	// The cause of a refusal grows at each level that it passes.
	maxDepth = 1000
	// A larger body or object is not kept for reuse, since a map never shrinks.
	maxPooledBytes, maxPooledMembers = 16 << 10, 64
)

var errTooLarge = fmt.Errorf("it has a number of over %d digits, or is nested over %d deep", maxDigits, maxDepth)

// parser reuses its objects, and cuts strings from one copy of the text, since allocating
// the values would cost more than validating or encoding them.
type parser struct {
	scanner
	source string
	// plain is set if every string stands in source as it is.
	plain   bool
	objects []map[string]any
	used    int
	// elements has those of the arrays that are open, so that each array is allocated once.
	elements []any
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

// WithValue calls use with the value of text, which use must not keep. It is what encoding/json
// would put in an any, but that a number is an int64 or a json.Number.
func WithValue(text []byte, use func(any) error) error {
	p := parsers.Get().(*parser)
	p.scanner, p.source, p.used = scanner{text: text}, string(text), 0
	p.plain = bytes.IndexByte(text, '\\') < 0 && utf8.Valid(text)
	defer p.release()
	if value := p.value(0); !p.failed {
		return use(value)
	}
	return errTooLarge
}

func (p *parser) release() {
	if len(p.source) > maxPooledBytes {
		return
	}
	for _, object := range p.objects[:p.used] {
		if len(object) > maxPooledMembers {
			return
		}
		clear(object)
	}
	parsers.Put(p)
}

func (p *parser) value(depth int) any {
	if p.failed = p.failed || depth > maxDepth; p.failed {
		return nil
	}
	switch p.peek() {
	case '{':
		if p.used == len(p.objects) {
			p.objects = append(p.objects, make(map[string]any))
		}
		object := p.objects[p.used]
		p.used++
		for p.text = p.text[1:]; !p.closes('}'); {
			name := p.string()
			object[name] = p.value(depth + 1)
		}
		return object
	case '[':
		first := len(p.elements)
		for p.text = p.text[1:]; !p.closes(']'); {
			element := p.value(depth + 1)
			p.elements = append(p.elements, element)
		}
		array := append([]any(nil), p.elements[first:]...)
		p.elements = slices.Delete(p.elements, first, len(p.elements))
		return array
	case '"':
		return p.string()
	case 't', 'f':
		return p.scalar()[0] == 't'
	case 'n':
		p.scalar()
		return nil
	default:
		return p.number()
	}
}

// token is the next scalar, as a part of source.
func (p *parser) token() string {
	start := len(p.source) - len(p.text)
	return p.source[start : start+len(p.scalar())]
}

func (p *parser) string() string {
	token := p.token()
	if p.plain || strings.IndexByte(token, '\\') < 0 && utf8.ValidString(token) {
		return token[1 : len(token)-1]
	}
	var text string
	_ = json.Unmarshal([]byte(token), &text) // it is a valid string
	return text
}

// number gives an int64 where it can, which the validator knows for an integer without parsing it.
func (p *parser) number() any {
	const safeDigits = 18
	token := p.token()
	switch mark := strings.LastIndexAny(token, ".eE"); {
	case mark < 0 && len(token) <= safeDigits && token != "-0":
		whole, _ := strconv.ParseInt(token, 10, 64) // it is valid, and fits
		return whole
	case mark >= 0 && token[mark] != '.':
		exponent, err := strconv.Atoi(token[mark+1:])
		p.failed = p.failed || err != nil || exponent > maxDigits || exponent < -maxDigits
	}
	p.failed = p.failed || len(token) > maxDigits
	return json.Number(token)
}
