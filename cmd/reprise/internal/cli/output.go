package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"golang.org/x/term"

	"github.com/reprise/reprise/internal/text"
)

// The colours of a terminal.
const (
	faint  = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
)

func (a *app) say(format string, values ...any)  { fmt.Fprintf(a.Out, format+"\n", values...) }
func (a *app) warn(format string, values ...any) { fmt.Fprintf(a.Err, format+"\n", values...) }

// write gives a command's answer as JSON if that was asked for, and otherwise has asText show it.
func write[T any](a *app, answer T, asText func(T)) error {
	if a.json {
		return writeJSON(a.Out, answer)
	}
	asText(answer)
	return nil
}

// writeJSON writes one line. What a terminal might interpret is escaped, beyond what JSON asks.
func writeJSON[T any](out io.Writer, value T) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var line strings.Builder
	for _, r := range string(encoded) {
		if unicode.IsPrint(r) {
			line.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&line, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(out, line.String())
	return err
}

// lines makes each line of a message printable.
func lines(message string) string {
	each := strings.Split(message, "\n")
	for i := range each {
		each[i] = text.Printable(strings.ReplaceAll(each[i], "\t", "  "))
	}
	return strings.Join(each, "\n")
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// canDraw reports whether out takes colours and a progress bar.
func (a *app) canDraw(out io.Writer) bool { return isTerminal(out) && a.getenv("TERM") != "dumb" }

func (a *app) getenv(name string) (value string) {
	for _, variable := range a.Environ {
		if rest, ok := strings.CutPrefix(variable, name+"="); ok {
			value = rest
		}
	}
	return value
}

func (a *app) paint(colour, words string) string {
	if !a.canDraw(a.Out) || a.getenv("NO_COLOR") != "" {
		return words
	}
	return "\x1b[" + colour + "m" + words + "\x1b[0m"
}

// table aligns rows a screenful at a time, so that a long listing streams. Its cells are made printable.
type table struct {
	out    *tabwriter.Writer
	header []string
	rows   int
}

func (a *app) table(header ...string) *table {
	return &table{out: tabwriter.NewWriter(a.Out, 0, 0, 2, ' ', 0), header: header}
}

func (t *table) row(cells ...string) {
	const aligned = 1000
	if t.rows++; t.rows == 1 {
		fmt.Fprintln(t.out, strings.Join(t.header, "\t"))
	}
	for i, cell := range cells {
		if cells[i] = text.Printable(cell); cell == "" {
			cells[i] = "-"
		}
	}
	if fmt.Fprintln(t.out, strings.Join(cells, "\t")); t.rows%aligned == 0 {
		t.flush()
	}
}

func (t *table) flush() { _ = t.out.Flush() } // as with all output, there is nowhere to report a failure

func stamp(at time.Time) string { return at.UTC().Format("2006-01-02T15:04:05.000Z") }
