package boxes

import "time"

// InboxRow is an entry as a driver stores it.
type InboxRow struct {
	Key EntryKey
	// Token is new at every write, and is the condition of the next.
	Token Token
	// Causation is zero until the entry is done, and where the store did not track it.
	// It needs no index.
	Causation Digest
	Expires   time.Time
	// State is opaque: about 150 bytes, and never over 64 KiB.
	State []byte
}

// OutboxRow is a post as a driver stores it. Only its Progress ever changes.
type OutboxRow struct {
	ID PostID
	// Causation is zero for a deposit, and where the store did not track it.
	Causation Digest
	// Topic repeats what Record holds, for people who look at the store.
	Topic string
	// Record is opaque and never empty.
	Record []byte
	Progress
}

// Progress is how far a post has got.
type Progress struct {
	// Version is 0 in a new row, and rises by one at every update.
	Version int64
	Queue   Queue
	Expires time.Time
	// State is opaque, under 4 KiB, and empty in a new row that is not parked.
	// Empty and nil are the same.
	State []byte
}

// Update gives a post new Progress.
type Update struct {
	ID PostID
	Progress
}

// Queue says who has to act on a post. Drivers index every value but Settled.
type Queue uint8

const (
	// Settled posts were sent, and have no replay pending.
	Settled Queue = iota
	// Sending posts were never sent, and the worker that committed them is at it.
	Sending
	// Due posts are the sweeper's to send: deposits and replays.
	Due
	// Parked posts were refused by the broker, and wait for a person.
	Parked
)

// Change is what commits together or not at all.
type Change struct {
	// Entry replaces the stored row if that has the token Expect. It is nil for a
	// deposit, and for a handler that has no inbox.
	Entry  *InboxRow
	Expect Token
	// Posts are new rows.
	Posts []OutboxRow
	// Work is nil, or what this driver's package gave to [Join].
	Work Work
}

// NoteKey names a note. Both parts are 1 to 128 ASCII letters, digits and dashes.
type NoteKey struct{ Kind, Name string }

// Note is a small value outside the boxes.
type Note struct {
	Key NoteKey
	// Token is new at every write, and never zero.
	Token   Token
	Expires time.Time
	// Value is opaque, never empty, and at most [MaxNote] bytes.
	Value []byte
}

// MaxNote is the largest value of a note, in bytes.
const MaxNote = 256 << 10
