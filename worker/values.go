package worker

import (
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// tidy turns a value as people type it into the form that the library reads. It returns ""
// for a value that is empty or wrong. The library stops at its first error, so each is tried here.
func tidy(name, value string, kind reflect.Type) (tidied string, err error) {
	if value == "" {
		return "", nil
	}
	switch kind {
	case reflect.TypeFor[time.Duration]():
		return tidyDuration(value)
	case reflect.TypeFor[bool](), reflect.TypeFor[*bool]():
		return tidyBool(value)
	case reflect.TypeFor[int]():
		return tidyInt(value)
	case reflect.TypeFor[[]string]():
		return tidyList(value), nil
	case reflect.TypeFor[slog.Level]():
		return tidyLevel(value)
	}
	if err = decode(new(Settings), map[string]string{name: value}); err == nil {
		return value, nil
	}
	for errors.Unwrap(err) != nil { // to what is wrong, without the path of Go fields
		err = errors.Unwrap(err)
	}
	return "", err
}

// monthsOrMinutes finds a capital M that is a whole unit.
var monthsOrMinutes = regexp.MustCompile(`M([^sS]|$)`)

func tidyDuration(value string) (string, error) {
	tidied := strings.Join(strings.Fields(value), "")
	if monthsOrMinutes.MatchString(tidied) {
		return "", fmt.Errorf("%.40q could be minutes or months: write m for minutes, or use hours", value)
	}
	tidied = strings.ToLower(tidied)
	if _, err := time.ParseDuration(tidied); err != nil {
		return "", fmt.Errorf("%.40q is no duration: give a number and a unit (ms, s, m or h), such as 15s, or 720h for 30 days", value)
	}
	return tidied, nil
}

func tidyBool(value string) (string, error) {
	switch strings.ToLower(value) {
	case "true", "yes", "on", "1":
		return "true", nil
	case "false", "no", "off", "0":
		return "false", nil
	default:
		return "", fmt.Errorf("%.40q is neither true nor false", value)
	}
}

// tidyInt keeps the library from reading 010 as octal.
func tidyInt(value string) (string, error) {
	n, err := strconv.ParseInt(value, 10, 32)
	if err != nil {
		return "", fmt.Errorf("%.40q is no whole number under 2^31, in digits alone", value)
	}
	return strconv.FormatInt(n, 10), nil
}

func tidyList(value string) string {
	items := strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == '\n' })
	return strings.Join(slices.DeleteFunc(items, func(item string) bool { return strings.TrimSpace(item) == "" }), ",")
}

func tidyLevel(value string) (string, error) {
	if strings.EqualFold(value, "warning") {
		return "warn", nil
	}
	if new(slog.Level).UnmarshalText([]byte(value)) != nil {
		return "", fmt.Errorf("%.40q is none of debug, info, warn, error", value)
	}
	return value, nil
}
