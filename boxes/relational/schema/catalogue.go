package schema

import "slices"

// The versions of the schema. A later version only adds nullable columns and indexes.
const (
	// Boxes is the inbox, the outbox and the notes, without causation.
	Boxes = 1
	// Causation adds a column to both boxes, and an index to the outbox.
	Causation = 2
	// Latest is the newest version that this program can run on.
	Latest = Causation
)

// Type is what a column holds.
type Type uint8

const (
	// Name is up to 249 ASCII characters, compared byte for byte.
	Name Type = iota
	// Label is text for people. Nothing compares it.
	Label
	// Key is up to 16 bytes.
	Key
	// Integer has 64 bits.
	Integer
	// Blob is bytes of any length.
	Blob
)

// Column is a column of a table.
type Column struct {
	Name     string
	Type     Type
	Nullable bool
	// Since is the version that added it to an existing table, or 0.
	Since int
}

// Index is a secondary index on the service and then Columns. It need not hold
// the rows whose first such column is null, which are most rows.
type Index struct {
	Name    string
	Columns []string
	// Since is the version that added it to an existing table, or 0.
	Since int
}

// Table is a table at the latest version.
type Table struct {
	Name string
	// Key is the primary key. In every table but the ledger it starts with [Service].
	Key []Column
	// Values are the other columns, in the order that versions added them.
	Values  []Column
	Indexes []Index
}

// The columns that statements name one by one.
var (
	Service = Column{Name: "service", Type: Name}
	Token   = Column{Name: "token", Type: Key}
	Version = Column{Name: "version", Type: Integer}
	// Expires counts milliseconds since 1970. Null is never.
	Expires = Column{Name: "expires", Type: Integer, Nullable: true}
	Cause   = Column{Name: "causation", Type: Key, Nullable: true, Since: Causation}

	state = Column{Name: "state", Type: Blob, Nullable: true}
	// queue is null in a settled post, which keeps history out of the queue's index.
	queue = Column{Name: "queue", Type: Integer, Nullable: true}

	// Progress is the part of an outbox row that changes.
	Progress = []Column{Version, queue, state, Expires}
)

// The outbox's indexes, other than [Table.ByExpiry].
var (
	ByQueue     = Index{Name: "reprise_outbox_queue", Columns: []string{queue.Name, "id"}}
	ByCausation = Index{Name: "reprise_outbox_causation", Columns: []string{Cause.Name, "id"}, Since: Causation}
)

// The tables.
var (
	// Ledger has one row for each version that the store has reached.
	Ledger = Table{Name: "reprise_schema", Key: []Column{Version}}

	Inbox = expiring(Table{
		Name:   "reprise_inbox",
		Key:    []Column{Service, {Name: "message", Type: Key}, {Name: "handler", Type: Key}},
		Values: []Column{Token, state, Expires, Cause},
	})
	Outbox = expiring(Table{
		Name: "reprise_outbox",
		Key:  []Column{Service, {Name: "id", Type: Key}},
		Values: slices.Concat(
			[]Column{{Name: "topic", Type: Label}, {Name: "record", Type: Blob}}, Progress, []Column{Cause}),
		Indexes: []Index{ByQueue, ByCausation},
	})
	Notes = expiring(Table{
		Name:   "reprise_notes",
		Key:    []Column{Service, {Name: "kind", Type: Name}, {Name: "name", Type: Name}},
		Values: []Column{Token, {Name: "value", Type: Blob}, Expires},
	})

	// Tables are those that hold the services' rows.
	Tables = []Table{Inbox, Outbox, Notes}
)

func expiring(table Table) Table {
	table.Indexes = append(table.Indexes, table.ByExpiry())
	return table
}

// ByExpiry is the index that finds the table's expired rows.
func (t Table) ByExpiry() Index {
	return Index{Name: t.Name + "_expires", Columns: []string{Expires.Name}}
}

// Columns lists the key and then the values.
func (t Table) Columns() []Column { return slices.Concat(t.Key, t.Values) }

// At returns the table as a version has it.
func (t Table) At(version int) Table {
	t.Values = slices.DeleteFunc(slices.Clone(t.Values), func(c Column) bool { return c.Since > version })
	t.Indexes = slices.DeleteFunc(slices.Clone(t.Indexes), func(i Index) bool { return i.Since > version })
	return t
}

// Names lists the columns' names.
func Names(columns []Column) []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = column.Name
	}
	return names
}
