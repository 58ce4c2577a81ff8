package schema

import (
	"fmt"
	"strings"
)

// Speller writes one database's DDL. Statements end without a semicolon.
type Speller interface {
	CreateTable(table Table) string
	AddColumn(table Table, column Column) string
	// CreateIndex must let writers go on if the table is inUse.
	CreateIndex(table Table, index Index, inUse bool) []string
	// Record adds rows, such as "(1), (2)", to the [Ledger], and ignores those that it has.
	Record(rows string) string
}

// Types spells each [Type] for one database.
type Types map[Type]string

// Define spells a column as CREATE TABLE and ADD COLUMN take it.
func (t Types) Define(column Column) string {
	if column.Nullable {
		return column.Name + " " + t[column.Type]
	}
	return column.Name + " " + t[column.Type] + " NOT NULL"
}

// CreateTable spells the standard statement.
func (t Types) CreateTable(table Table) string {
	var lines strings.Builder
	for _, column := range table.Columns() {
		lines.WriteString("  " + t.Define(column) + ",\n")
	}
	return fmt.Sprintf("CREATE TABLE %s (\n%s  PRIMARY KEY (%s)\n)",
		table.Name, &lines, strings.Join(Names(table.Key), ", "))
}

// AddColumn spells the standard statement.
func (t Types) AddColumn(table Table, column Column) string {
	return "ALTER TABLE " + table.Name + " ADD COLUMN " + t.Define(column)
}

// Script is the DDL that takes an empty database to a version.
func Script(speller Speller, version int) (string, error) {
	if version < Boxes || version > Latest {
		return "", fmt.Errorf("there is no schema version %d: choose from %d to %d", version, Boxes, Latest)
	}
	statements := []string{speller.CreateTable(Ledger)}
	for _, table := range Tables {
		statements = append(statements, Shape{}.table(speller, table.At(version))...)
	}
	return script(append(statements, Shape{}.record(speller, version)...)), nil
}

func script(statements []string) string { return strings.Join(statements, ";\n") + ";" }
