package cmdline

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/reprise/reprise/internal/duration"
	"github.com/reprise/reprise/internal/topicname"
	"github.com/reprise/reprise/internal/zonedtime"
	"github.com/reprise/reprise/replay"
)

// ParseTime reads what [zonedtime.Parse] does, or how long before now, such as "90m" or "2d ago".
func ParseTime(typed string, now time.Time) (replay.Time, error) {
	switch ago, err := duration.Parse(strings.TrimSuffix(strings.TrimSpace(typed), " ago")); {
	case errors.Is(err, duration.ErrSyntax):
		at, err := zonedtime.Parse(typed)
		if err != nil {
			err = fmt.Errorf("%w; or say how long ago, such as 90m or 2d", err)
		}
		return replay.Time{Time: at}, err
	case err != nil:
		return replay.Time{}, err
	case ago < 0:
		return replay.Time{}, fmt.Errorf("a duration says how long ago: write %s", -ago)
	default:
		return replay.Time{Time: now.Add(-ago).UTC()}, nil
	}
}

// ParseNames reads topics or services, with commas or semicolons between them.
func ParseNames(typed string) (names []string, err error) {
	for name := range strings.SplitSeq(strings.ReplaceAll(typed, ";", ","), ",") {
		name = strings.TrimSpace(name)
		if err := topicname.Check(name); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

// Time writes a flag's value, with all of its precision.
func Time(at time.Time) string { return at.UTC().Format(time.RFC3339Nano) }

// Count writes a number and a noun, which has a regular plural.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// ParseKey reads a record key, which may be any bytes, in the form that [replay.ParseID] takes for an id. It may be longer.
// An error does not repeat the key.
func ParseKey(typed string) ([]byte, error) {
	key := strings.TrimSpace(typed)
	if strings.HasPrefix(key, `"`) {
		var err error
		if key, err = strconv.Unquote(key); err != nil {
			return nil, errors.New(`a key that starts with a double quote must be one quoted string, such as "a\x00b"`)
		}
	}
	if key == "" {
		return nil, errors.New("a key cannot be empty")
	}
	return []byte(key), nil
}
