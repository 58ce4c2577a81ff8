package schema

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/boxes"
)

// Remedy gives the statements that a store of some shape still needs for one
// step. It gives none once the step is done, by whichever process.
type Remedy func(Shape) []string

// Plan lists what a store of this shape lacks. A step's Apply hands its remedy to apply.
//
// An absent table is made at the latest version, so that a worker that starts in
// the middle of another's install never takes it for an old schema. The ledger is
// made first and filled last: while it is empty, an install is under way or was
// cut short, and any worker may finish it.
func (s Shape) Plan(speller Speller, apply func(context.Context, Remedy) error) []boxes.Step {
	var steps []boxes.Step
	add := func(step boxes.Step, remedy Remedy) {
		statements := remedy(s)
		if len(statements) == 0 {
			return
		}
		step.Statement = script(statements)
		step.Apply = func(ctx context.Context) error {
			if err := apply(ctx, remedy); err != nil {
				return fmt.Errorf("making %s: %w", step.What, err)
			}
			return nil
		}
		steps = append(steps, step)
	}

	installing := s.installing()
	add(boxes.Step{What: "table " + Ledger.Name, Fresh: installing},
		func(now Shape) []string { return now.table(speller, Ledger) })
	for _, table := range Tables {
		if !s.HasTable(table) {
			add(boxes.Step{What: "table " + table.Name, Fresh: true, Required: true},
				func(now Shape) []string { return now.table(speller, table) })
			continue
		}
		for _, column := range table.Values {
			add(boxes.Step{What: describe("column", table, column.Name)},
				func(now Shape) []string { return now.column(speller, table, column) })
		}
		for _, index := range table.Indexes {
			add(boxes.Step{What: describe("index", table, index.Name), Fresh: installing, Required: index.Since <= Boxes},
				func(now Shape) []string { return now.index(speller, table, index, !installing) })
		}
	}
	add(boxes.Step{What: fmt.Sprintf("the record of version %d in %s", Latest, Ledger.Name), Fresh: installing},
		func(now Shape) []string { return now.record(speller, Latest) })
	return steps
}

// installing reports whether the store is empty, or holds only the beginning of an install.
func (s Shape) installing() bool {
	old := func(table Table) bool { return s.HasTable(table) && len(s.Of(table).Values) < len(table.Values) }
	return len(s.parts) == 0 || s.HasTable(Ledger) && len(s.versions) == 0 && !slices.ContainsFunc(Tables, old)
}

func (s Shape) table(speller Speller, table Table) (statements []string) {
	if s.HasTable(table) {
		table = s.Of(table)
	} else {
		statements = append(statements, speller.CreateTable(table))
	}
	for _, index := range table.Indexes {
		statements = append(statements, s.index(speller, table, index, false)...)
	}
	return statements
}

func (s Shape) column(speller Speller, table Table, column Column) []string {
	if s.has(table, column.Name) {
		return nil
	}
	return []string{speller.AddColumn(table, column)}
}

func (s Shape) index(speller Speller, table Table, index Index, inUse bool) []string {
	if s.has(table, index.Name) {
		return nil
	}
	return speller.CreateIndex(table, index, inUse)
}

func (s Shape) record(speller Speller, upTo int) []string {
	var rows []string
	for version := Boxes; version <= upTo; version++ {
		if !slices.Contains(s.versions, int64(version)) {
			rows = append(rows, fmt.Sprintf("(%d)", version))
		}
	}
	if len(rows) == 0 {
		return nil
	}
	return []string{speller.Record(strings.Join(rows, ", "))}
}
