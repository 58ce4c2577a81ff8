// Package skips carries the news of skipped tests from test processes to
// withservers, which ends a run by naming them.
package skips

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

// LogVariable names the file that skips are recorded in.
const LogVariable = "TEST_SKIP_LOG"

// Skip is something that did not run, and why.
type Skip struct {
	What   string
	Reason string
	// Test is empty for a server that withservers could not provide.
	Test string
}

// Forbidden reports whether a skip counts as a failure.
func Forbidden() bool {
	ci, _ := strconv.ParseBool(strings.ToLower(strings.TrimSpace(os.Getenv("CI"))))
	return ci
}

// Record adds a skip to the log, if the run has one.
func Record(skip Skip) error {
	path := os.Getenv(LogVariable)
	if path == "" {
		return nil
	}
	// Each skip is one appending write, so processes need no lock.
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("record a skip: %w", err)
	}
	return errors.Join(json.NewEncoder(log).Encode(skip), log.Close())
}

// Read returns the skips in a log.
func Read(log io.Reader) ([]Skip, error) {
	var all []Skip
	for decoder := json.NewDecoder(log); decoder.More(); {
		var skip Skip
		if err := decoder.Decode(&skip); err != nil {
			return nil, fmt.Errorf("read the skipped tests: %w", err)
		}
		all = append(all, skip)
	}
	return all, nil
}
