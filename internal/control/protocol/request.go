package protocol

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/reprise/reprise/replay"
)

// CheckRequest returns why the client would not send a command. It needs no connection.
func CheckRequest(command replay.Command) error {
	if command.Type == replay.TypeReplay && command.For != "" && command.Topics == nil {
		// The client supplies the topics, which must not pass for the operator's selector.
		selectors := Replay(command)
		selectors.For = ""
		if err := Check(&selectors); err != nil {
			return err
		}
		command.Topics = []string{command.For}
	}
	_, err := Split(command)
	return err
}

// Typed returns the command as its own type, or why a worker would refuse it.
func Typed(command replay.Command) (Recorded, error) {
	value, err := marshal(command)
	if err != nil {
		return nil, err
	}
	decoded, err := Decode(value, new(Replay), new(Audit), new(Rerun), new(Pause), new(Resume), new(Erase), new(Prune), new(Cancel))
	if err != nil {
		return nil, err
	}
	return decoded.(Recorded), nil
}

// marshal quotes the causation ids that JSON cannot hold.
func marshal(command replay.Command) ([]byte, error) {
	return json.Marshal((*Replay)(&command))
}

// Split halves the longest list of ids until every part fits in a command, and checks the parts.
func Split(whole replay.Command) (parts []replay.Command, err error) {
	const roomForSuffix = 16
	whole.CausationIDs, whole.MessageIDs, whole.IDs = Distinct(whole.CausationIDs), Distinct(whole.MessageIDs), Distinct(whole.IDs)
	for queue := []replay.Command{whole}; len(queue) > 0; {
		part := queue[0]
		value, err := marshal(part)
		if err != nil {
			return nil, err
		}
		longest := max(len(part.CausationIDs), len(part.MessageIDs), len(part.IDs))
		if len(value)+roomForSuffix <= MaxCommandBytes || longest < 2 {
			parts, queue = append(parts, part), queue[1:]
			continue
		}
		first, second := part, part
		switch half := longest / 2; longest {
		case len(part.MessageIDs):
			first.MessageIDs, second.MessageIDs = part.MessageIDs[:half], part.MessageIDs[half:]
		case len(part.CausationIDs):
			first.CausationIDs, second.CausationIDs = part.CausationIDs[:half], part.CausationIDs[half:]
		default:
			first.IDs, second.IDs = part.IDs[:half], part.IDs[half:]
		}
		queue = append([]replay.Command{first, second}, queue[1:]...)
	}
	for i := range parts {
		if len(parts) > 1 {
			parts[i].ID = fmt.Sprintf("%s.%d", whole.ID, i+1)
		}
		if _, err := Typed(parts[i]); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// Distinct also sorts, which for message ids is the order that they were posted in. nil stays nil.
func Distinct[T ~string](ids []T) []T {
	ids = slices.Clone(ids)
	slices.Sort(ids)
	return slices.Compact(ids)
}
