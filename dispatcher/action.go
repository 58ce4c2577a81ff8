package dispatcher

import (
	"fmt"
	"slices"
	"strings"
)

// Action is what becomes of a message that a handler has already handled. No action runs the handler.
type Action uint8

const (
	// Follow skips a duplicate, unless it belongs to a replay: then it resends what the handler posted.
	Follow Action = iota
	// Replay resends what the handler posted, for every duplicate.
	Replay
	// Warn skips a duplicate with a warning. A replay stops here.
	Warn
	// Throw dead-letters a duplicate. A replay stops here.
	Throw
)

var actionNames = []string{"follow", "replay", "warn", "throw"}

// String gives the action as the REPRISE_ON_DUPLICATE setting has it.
func (a Action) String() string { return actionNames[a] }

// UnmarshalText reads an action's name, in any letter case.
func (a *Action) UnmarshalText(text []byte) error {
	index := slices.Index(actionNames, strings.ToLower(strings.TrimSpace(string(text))))
	if index < 0 {
		return fmt.Errorf("%q is none of %s", text, strings.Join(actionNames, ", "))
	}
	*a = Action(index)
	return nil
}
