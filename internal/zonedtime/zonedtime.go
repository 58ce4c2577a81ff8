// Package zonedtime reads times as people paste them, and refuses those that name no zone.
package zonedtime

import (
	"fmt"
	"strings"
	"time"
)

// layouts are RFC 3339 and its relatives that leave no doubt of the zone, as date, psql, git and logs write them.
// UTC after an offset has a layout of its own, since MST would let that name override the offset.
var layouts = func() (layouts []string) {
	for _, clock := range []string{"15:04:05", "15:04"} {
		for _, zone := range []string{"Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " GMT", " Z0700 UTC", " Z0700 MST"} {
			layouts = append(layouts, "2006-01-02T"+clock+zone)
		}
	}
	return layouts
}()

// Parse reads a time that names its offset or UTC, in either letter case, with a T or a space, and gives UTC.
func Parse(text string) (time.Time, error) {
	tidy := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	at, err := time.Parse("Mon, 02 Jan 2006 15:04:05 GMT", strings.TrimSpace(text)) // as HTTP has it
	for i := 0; err != nil && i < len(layouts); i++ {
		at, err = time.Parse(layouts[i], tidy)
	}
	if err == nil && at.IsZero() { // the zero time would pass for a bound that was not given
		at = at.Add(time.Nanosecond)
	}
	if at = at.UTC(); err == nil && at.Year() >= 0 && at.Year() <= 9999 { // the years that RFC 3339 can write
		return at, nil
	}
	for _, zoneless := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if local, err := time.Parse(zoneless, tidy); err == nil {
			return time.Time{}, fmt.Errorf("time %q is ambiguous, since it names no zone: write %s, or add an offset", text, local.Format(time.RFC3339))
		}
	}
	return time.Time{}, fmt.Errorf("time %.60q is not RFC 3339, such as 2027-01-02T01:40:00Z", text)
}
