package console

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/deadletter"
)

const (
	pageSize        = 50
	maxCommonErrors = 5
)

// listRequest asks for a page of dead letters or parked posts.
type listRequest struct {
	Service, Handler, Error string
	// After is the last page's Next.
	After sortKey
}

func (r listRequest) filter() deadletter.Filter {
	return deadletter.Filter{Service: r.Service, Handler: r.Handler, Error: r.Error}
}

// sortKey is where an item sorts. Unlike an offset, it stays right when earlier items are closed.
type sortKey struct {
	Time time.Time `json:"time"`
	Name string    `json:"name"`
}

// item is a dead letter or a parked post.
type item struct {
	ID       replay.ID `json:"id"`
	Ref      string    `json:"ref,omitempty"`
	Topic    string    `json:"topic"`
	Handler  string    `json:"handler,omitempty"`
	Error    string    `json:"error"`
	Redrives int       `json:"redrives,omitempty"`
	Time     time.Time `json:"time"`
}

func itemOfLetter(letter *deadletter.DeadLetter) item {
	return item{letter.ID, letter.Ref, letter.Topic, letter.Handler, letter.Error, letter.Redrives, letter.FailedAt}
}

func itemOfPost(post *replay.Post) item {
	return item{ID: replay.ID(post.ID.String()), Topic: post.Topic, Error: post.Refusal, Time: post.Time}
}

// listing is a page of items, and counts of all that match.
type listing struct {
	Items  []item       `json:"items"`
	Total  int          `json:"total"`
	Errors []errorCount `json:"errors,omitempty"`
	Next   *sortKey     `json:"next,omitempty"`
	// Unverified is set if the service could not say which have been handled since.
	Unverified bool `json:"unverified,omitempty"`

	after, last sortKey
	errorCounts map[string]int
}

type errorCount struct {
	Error string `json:"error"`
	Count int    `json:"count"`
}

func newListing(after sortKey) *listing {
	return &listing{Items: []item{}, after: after, errorCounts: make(map[string]int)}
}

// add takes the items oldest first.
func (l *listing) add(next item) {
	l.Total++
	l.errorCounts[next.Error]++
	at := sortKey{next.Time, cmp.Or(next.Ref, string(next.ID))}
	switch {
	case cmp.Or(at.Time.Compare(l.after.Time), strings.Compare(at.Name, l.after.Name)) <= 0:
	case len(l.Items) < pageSize:
		l.Items, l.last = append(l.Items, next), at
	default:
		l.Next = &l.last
	}
}

// finish names the errors that most items have.
func (l *listing) finish() *listing {
	maps.DeleteFunc(l.errorCounts, func(_ string, n int) bool { return n < 2 || n == l.Total })
	for cause, n := range l.errorCounts {
		l.Errors = append(l.Errors, errorCount{cause, n})
	}
	slices.SortFunc(l.Errors, func(a, b errorCount) int { return cmp.Or(b.Count-a.Count, strings.Compare(a.Error, b.Error)) })
	l.Errors = l.Errors[:min(len(l.Errors), maxCommonErrors)]
	return l
}

func (s *server) listDead(ctx context.Context, in listRequest) (*listing, error) {
	client, err := s.conn.client(ctx)
	if err != nil {
		return nil, err
	}
	services, err := client.Status(ctx, in.Service)
	if err != nil {
		return nil, err
	}
	letters, err := s.cache.Letters.List(ctx, client, services[0], in.filter())
	list := newListing(in.After)
	list.Unverified = services[0].Status == nil
	for i := range letters {
		list.add(itemOfLetter(&letters[i]))
	}
	return list.finish(), err
}

func (s *server) listParked(ctx context.Context, in listRequest) (*listing, error) {
	client, err := s.conn.client(ctx)
	if err != nil {
		return nil, err
	}
	list := newListing(in.After)
	_, err = deadletter.ListParked(ctx, client, in.filter(), func(post replay.Post) error {
		list.add(itemOfPost(&post))
		return nil
	})
	return list.finish(), err
}
