package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/replay"
)

const maxIDFile = 64 << 20

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// idFlags adds --NAME and --NAMEs-file, which both append to into.
func (a *app) idFlags(command *cobra.Command, name string, into *[]replay.ID, parse func(string) (replay.ID, error), help string) {
	command.Flags().Var(parsed(func(value string) error {
		id, err := parse(value)
		*into = append(*into, id)
		return err
	}), name, help+"; may be repeated")
	command.Flags().Var(parsed(func(path string) error {
		content, err := a.readFile(path, maxIDFile)
		if err != nil {
			return err
		}
		ids, err := readIDs(content, parse)
		*into = append(*into, ids...)
		return err
	}), name+"s-file", "a `file` of such ids, one a line, or - for standard input")
	completeFiles(command, name+"s-file")
}

func completeFiles(command *cobra.Command, flag string) {
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)) // the flag exists
}

func (a *app) readFile(path string, limit int) ([]byte, error) {
	in := a.In
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	content, err := io.ReadAll(io.LimitReader(in, int64(limit)+1))
	if err == nil && len(content) > limit {
		err = fmt.Errorf("the file is over the limit of %d MiB", limit>>20)
	}
	return content, err
}

// readIDs reads one id a line, from UTF-8, or from UTF-16 that has its byte-order mark.
func readIDs(content []byte, parse func(string) (replay.ID, error)) (ids []replay.ID, err error) {
	if content, _, err = transform.Bytes(encoding.BOMOverride(transform.Nop), content); err != nil {
		return nil, err
	}
	for i, line := range strings.Split(lineEnds.Replace(string(content)), "\n") {
		// Files that were joined have a byte-order mark at the start of each.
		if line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")); line == "" {
			continue
		}
		if !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) {
			return nil, fmt.Errorf("line %d, %.60q, is not one id in plain text: save the file as UTF-8, with one column", i+1, line)
		}
		id, err := parse(line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		ids = append(ids, id)
	}
	if ids == nil {
		return nil, errors.New("the file holds no id")
	}
	return ids, nil
}

// parsePostID takes only the ids that an outbox gives.
func parsePostID(typed string) (replay.ID, error) {
	id, err := replay.ParseID(typed)
	if err != nil {
		return "", err
	}
	post, err := boxes.ParsePostID(string(id))
	if err != nil {
		return "", fmt.Errorf("%.60q is not the UUID of a posted message; for a message that the service handled, use --causation-id", string(id))
	}
	return replay.ID(post.String()), nil
}

// rawIDs keeps nil, which selects nothing out.
func rawIDs(ids []replay.ID) (raw []string) {
	for _, id := range ids {
		raw = append(raw, string(id))
	}
	return raw
}
