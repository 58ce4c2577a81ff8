package boxtest

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/boxes"
)

func notesSwapOnTheirToken(t *fixture) {
	store, ctx := t.open(service), t.Context()
	first, second := newNote("lease", "leader"), newNote("lease", "leader")
	second.Value = []byte("renewed")
	key := first.Key

	require.Zero(t, store.note(key))
	require.ErrorIs(t, store.PutNote(ctx, first, boxes.NewToken()), boxes.ErrConflict)
	require.ErrorIs(t, store.DeleteNote(ctx, key, first.Token), boxes.ErrConflict)
	require.ErrorIs(t, store.DeleteNote(ctx, key, boxes.Token{}), boxes.ErrConflict)
	require.Zero(t, store.note(key))

	store.putNote(first, boxes.Token{})
	for _, wrong := range []boxes.Token{{}, boxes.NewToken()} {
		require.ErrorIs(t, store.PutNote(ctx, second, wrong), boxes.ErrConflict)
		require.ErrorIs(t, store.DeleteNote(ctx, key, wrong), boxes.ErrConflict)
	}
	store.hasNote(first)

	store.putNote(second, first.Token)
	require.ErrorIs(t, store.DeleteNote(ctx, key, first.Token), boxes.ErrConflict)
	store.hasNote(second)

	require.NoError(t, store.DeleteNote(ctx, key, second.Token))
	require.Zero(t, store.note(key))
	store.hasKind("lease")
	store.putNote(newNote("lease", "leader"), boxes.Token{})
}

func notesAreListedByKind(t *fixture) {
	store := t.open(service)
	long := strings.Repeat("z", 128)
	kinds := map[string][]string{
		"job":   {"a", "A", "a-b", "0", "-", long},
		"Job":   {"a"},
		"job-a": {"b"},
		"jobs":  {"a"},
		long:    {long},
	}
	notes := map[string][]boxes.Note{"jo": nil}
	for kind, names := range kinds {
		for _, name := range names {
			note := newNote(kind, name)
			store.putNote(note, boxes.Token{})
			notes[kind] = append(notes[kind], note)
		}
	}
	// Together these pass the page size of some stores.
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		note := newNote("large", name)
		note.Value = noise(boxes.MaxNote)
		store.putNote(note, boxes.Token{})
		notes["large"] = append(notes["large"], note)
	}
	for kind, want := range notes {
		store.hasKind(kind, want...)
	}
}

func racingNotesHaveOneWinner(t *fixture) {
	store := t.open(service)

	// The first race is to create the note, and the second to replace it.
	var held boxes.Token
	for range 2 {
		bids := times(racers, func() boxes.Note { return newNote("lease", "leader") })
		errs := race(func(i int) error { return store.PutNote(t.Context(), bids[i], held) })

		held = store.note(bids[0].Key).Token
		requireLosersConflicted(t, errs, slices.IndexFunc(bids, func(bid boxes.Note) bool { return bid.Token == held }))
	}
}
