// Package protocol has a type for each command on the control topic, and reads and writes their JSON.
package protocol

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/strictjson"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/replay"
)

const (
	// MaxCommandBytes limits a command's JSON. It has room for 5,000 UUIDs.
	MaxCommandBytes = 200 << 10
	// MaxReason limits a command's reason, and a result's cause.
	MaxReason = 1 << 10
	// MaxBy limits the name of who gave a command.
	MaxBy = 256
	// MaxErrorText limits the errors and type names in an answer.
	MaxErrorText = 300
	// MaxAge is how old a command's record may be when it is first read.
	MaxAge = time.Hour
	// MaxClockSkew is how far apart two workers' clocks are assumed to be at most.
	MaxClockSkew = time.Minute
	// QueryTimeout is how long a leader works on a query.
	QueryTimeout = 20 * time.Second
	// AnnounceInterval is how often a leader announces its service on the results topic.
	AnnounceInterval = 10 * time.Minute
	// AllServices is the address of a query that every service answers.
	AllServices = "*"
)

// ResultsTopic is where the answers to a control topic's commands go.
func ResultsTopic(controlTopic string) string { return controlTopic + ".results" }

// Command is a pointer to a struct that embeds [Header]. The struct's JSON tags are the fields that the command takes.
type Command interface {
	// Kind is the command's "type".
	Kind() replay.Type
	Head() Header
	setHead(Header)
	// check normalizes the command's own fields, and returns why they are invalid.
	check() error
}

// Recorded is a command that the leader records in the store, so that it runs once for each id.
type Recorded interface {
	Command
	// Fingerprint is equal for commands that do the same. It is stored, so it must not change between versions.
	Fingerprint() string
}

// broadcast is a command that may be addressed to [AllServices].
type broadcast interface{ allowsAllServices() }

// Header has the fields of every command.
type Header struct {
	Type    replay.Type `json:"type"`
	Service string      `json:"service"`
	ID      string      `json:"id,omitempty"`
	Reason  string      `json:"reason,omitempty"`
	By      string      `json:"by,omitempty"`
}

// Head returns the header.
func (h *Header) Head() Header { return *h }

func (h *Header) setHead(header Header) { *h = header }
func (h *Header) check() error          { return nil }

// NewID returns a unique id for a command.
func NewID(kind replay.Type) string { return string(kind) + "-" + strings.ToLower(rand.Text()[:12]) }

// EnsureID gives the command a unique id if it has none, and returns its id.
func EnsureID(command Command) string {
	header := command.Head()
	header.ID = cmp.Or(header.ID, NewID(command.Kind()))
	command.setHead(header)
	return header.ID
}

// Check normalizes the command, and returns why a worker would refuse it.
func Check(command Command) error {
	header := command.Head()
	header.Type, header.Service = command.Kind(), strings.TrimSpace(header.Service)
	command.setHead(header)
	_, isBroadcast := command.(broadcast)
	switch {
	case header.Service == "":
		return errors.New(`"service" is required`)
	case header.Service == AllServices && !isBroadcast:
		return fmt.Errorf(`a %s command is for one service, and does not take "*"`, header.Type)
	case len(header.ID) > wire.MaxReplayID:
		return fmt.Errorf(`"id" is over the limit of %d bytes`, wire.MaxReplayID)
	case len(header.Reason) > MaxReason:
		return fmt.Errorf(`"reason" is over the limit of %d bytes`, MaxReason)
	case len(header.By) > MaxBy:
		return fmt.Errorf(`"by" is over the limit of %d bytes`, MaxBy)
	default:
		return command.check()
	}
}

func fingerprint(command Command) string {
	command.setHead(Header{Type: command.Kind(), ID: command.Head().ID})
	value, _ := json.Marshal(command) // it was decoded from JSON
	return boxes.DigestOf(string(value)).String()
}

// Encode returns the command's JSON, or why a worker would refuse it.
func Encode(command Command) ([]byte, error) {
	if err := Check(command); err != nil {
		return nil, err
	}
	value, err := json.Marshal(command)
	if err != nil {
		return nil, err
	}
	_, err = Decode(value, command)
	return value, err
}

// Decode reads and checks a command of one of the given types, whose values it does not touch. Anything that
// could be a typing mistake is an error, since a mistyped dry_run or selector would start a replay that nobody meant.
func Decode(value []byte, types ...Command) (Command, error) {
	if len(value) > MaxCommandBytes {
		return nil, fmt.Errorf("the command has %d bytes, over the limit of %d: split its ids over several", len(value), MaxCommandBytes)
	}
	value = strictjson.WithoutBOM(value)
	if !utf8.Valid(value) { // the JSON decoder would silently change the ids
		return nil, errors.New("the command is not UTF-8: save it in that encoding")
	}
	fields, err := strictjson.Fields(value)
	if err != nil {
		return nil, fmt.Errorf("a command is one JSON object in one record, and %w", err)
	}
	if null := slices.IndexFunc(fields, strictjson.Field.IsNull); null >= 0 {
		return nil, fmt.Errorf("field %.40q is null: give it a value, or leave it out", fields[null].Name)
	}
	var header Header
	if err := strictjson.Unmarshal(value, &header); err != nil {
		return nil, err
	}
	structType, err := find(replay.Type(strings.ToLower(strings.TrimSpace(string(header.Type)))), types)
	if err != nil {
		return nil, err
	}
	if err := strictjson.Check(fields, fieldNames(structType)...); err != nil {
		return nil, err
	}
	command, _ := reflect.TypeAssert[Command](reflect.New(structType))
	if err := strictjson.Unmarshal(value, &command); err != nil {
		return nil, err
	}
	return command, Check(command)
}

// find returns the struct type of the given kind of command.
func find(kind replay.Type, types []Command) (reflect.Type, error) {
	var known []string
	for _, command := range types {
		if command.Kind() == kind {
			return reflect.TypeOf(command).Elem(), nil
		}
		if command.Kind() != replay.TypeWake { // only workers send it
			known = append(known, string(command.Kind()))
		}
	}
	if last := len(known) - 1; last > 0 {
		known = []string{strings.Join(known[:last], ", "), known[last]}
	}
	return nil, fmt.Errorf(`"type" is %.40q, and must be %s`, kind, strings.Join(known, " or "))
}

// fieldNames lists a struct's JSON fields, without those that [replay.Command] tags as for another command.
func fieldNames(structType reflect.Type) (names []string) {
	for _, field := range reflect.VisibleFields(structType) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && field.Tag.Get("for") == "" {
			names = append(names, name)
		}
	}
	return names
}
