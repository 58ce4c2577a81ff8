package replay

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/pace"
)

const (
	// MaxFlow is how many messages a trace follows.
	MaxFlow = 1000
	// maxQueryIDBytes leaves room in a command for ids that are all escapes.
	maxQueryIDBytes = 24 << 10
	// settleTime is how old a message must be before it can be called missed.
	settleTime = time.Second
)

// Flow is the messages that led to one, and all that those led to.
type Flow struct {
	ID ID `json:"id"`
	// Roots is empty if no service knows the id. It has several if the id is a causation that several messages share.
	Roots []*Hop `json:"roots"`
	// Asked are the services that answered. Silent are those that were expected to, and did not.
	Asked  []string `json:"asked"`
	Silent []string `json:"silent,omitempty"`
	// Truncated is set if the flow has more messages than are shown.
	Truncated bool `json:"truncated,omitempty"`
}

// Hop is one message of a flow.
type Hop struct {
	ID    ID     `json:"id"`
	Topic string `json:"topic,omitempty"`
	// Post is nil for a message that came from outside, or from a service that does not answer.
	Post      *Posting   `json:"post,omitempty"`
	Handlings []Handling `json:"handlings,omitempty"`
	Stops     []Stop     `json:"stops,omitempty"`
	Children  []*Hop     `json:"children,omitempty"`

	// asked is set once the services have been, and partial if one's answer was cut short.
	asked, partial bool
}

// Stalls lists the stops of the flow at which something is known to be left undone.
func (f *Flow) Stalls() []Stop { return stalls(f.Roots) }

func stalls(hops []*Hop) (found []Stop) {
	for _, hop := range hops {
		for _, stop := range hop.Stops {
			if stop.Stalled {
				found = append(found, stop)
			}
		}
		found = append(found, stalls(hop.Children)...)
	}
	return found
}

// tracer walks one flow, up through parents and down through posts, with one query for each step.
type tracer struct {
	*Client
	services  []Service
	began     time.Time
	hops      map[ID]*Hop
	queue     []ID
	truncated bool
	// unsettled is set if a message was too new to judge.
	unsettled bool
}

// Trace asks every service about the flow that id is part of.
func (c *Client) Trace(ctx context.Context, id ID) (*Flow, error) {
	first := &tracer{Client: c}
	if flow, err := first.trace(ctx, id); err != nil || !first.unsettled {
		return flow, err
	}
	if err := pace.Sleep(ctx, settleTime); err != nil {
		return nil, err
	}
	return (&tracer{Client: c}).trace(ctx, id)
}

func (t *tracer) trace(ctx context.Context, id ID) (flow *Flow, err error) {
	t.began, t.hops = time.Now(), make(map[ID]*Hop)
	// Lag is read before the inboxes, so that no lag and no entry together mean that a message was missed.
	if t.services, err = t.Status(ctx); err != nil {
		return nil, err
	}
	t.meet(id, false)
	for len(t.queue) > 0 && len(t.answering()) > 0 {
		if err := t.step(ctx); err != nil {
			return nil, err
		}
	}
	if len(t.answering()) == 0 {
		return nil, t.explain(ErrNoAnswer, "any service")
	}
	if err := t.diagnose(ctx); err != nil {
		return nil, err
	}
	flow = &Flow{ID: id, Roots: t.tree(), Asked: t.answering(), Truncated: t.truncated}
	for _, service := range t.services {
		if service.Status == nil {
			flow.Silent = append(flow.Silent, service.Name)
		}
	}
	return flow, nil
}

func (t *tracer) answering() (names []string) {
	for _, service := range t.services {
		if service.Status != nil {
			names = append(names, service.Name)
		}
	}
	return names
}

// meet returns nil past the bound. Half of that is kept for ancestors, without which there is no tree.
func (t *tracer) meet(id ID, ancestor bool) *Hop {
	if t.hops[id] == nil {
		if len(t.hops) >= MaxFlow || !ancestor && len(t.hops) >= MaxFlow/2 {
			t.truncated = true
			return nil
		}
		t.hops[id], t.queue = &Hop{ID: id}, append(t.queue, id)
	}
	return t.hops[id]
}

func (t *tracer) step(ctx context.Context) error {
	n := oneQuery(t.queue)
	ids := t.queue[:n:n]
	t.queue = t.queue[n:]
	answers, err := t.gather(ctx, Command{Type: TypeTrace, Service: Everyone, IDs: ids}, t.answering())
	if err != nil {
		return err
	}
	for i := range t.services {
		service := &t.services[i]
		answer := answers[service.Name]
		if service.Status == nil || answer == nil || len(answer.Sightings) != len(ids) {
			service.Status = nil // so that its silence is not taken for "never seen"
			continue
		}
		for i, sighting := range answer.Sightings {
			t.learn(t.hops[ids[i]], sighting)
		}
	}
	return nil
}

// oneQuery is how many of the first ids fit one.
func oneQuery(ids []ID) (n int) {
	for bytes := 0; n < min(len(ids), maxTraced); n++ {
		if bytes += len(ids[n]); bytes > maxQueryIDBytes {
			break
		}
	}
	return max(n, 1)
}

func (t *tracer) learn(hop *Hop, sighting Sighting) {
	hop.asked, hop.partial, t.truncated = true, hop.partial || sighting.Truncated, t.truncated || sighting.Truncated
	for _, handling := range sighting.Handlings {
		hop.Handlings, hop.Topic = append(hop.Handlings, handling), cmp.Or(hop.Topic, handling.Topic)
	}
	asked, _ := boxes.ParsePostID(string(hop.ID))
	for _, post := range sighting.Posts {
		posted := t.meet(ID(post.ID.String()), post.ID == asked)
		if posted == nil {
			continue
		}
		if posted.Post, posted.Topic = &post, post.Topic; post.Parent != "" {
			t.meet(post.Parent, true)
		}
	}
}

// tree hangs each hop under its parent. Ids of posts sort by time, and so do siblings.
func (t *tracer) tree() []*Hop {
	roots, hops := []*Hop{}, t.sorted()
	for _, hop := range hops {
		if parent := t.parent(hop); parent != nil {
			parent.Children = append(parent.Children, hop)
		}
	}
	for _, hop := range hops {
		if t.parent(hop) == nil && (hop.Post != nil || hop.Handlings != nil || hop.Children != nil || hop.Stops != nil) {
			roots = append(roots, hop)
		}
	}
	return roots
}

func (t *tracer) parent(hop *Hop) *Hop {
	if hop.Post == nil {
		return nil
	}
	return t.hops[hop.Post.Parent]
}

func (t *tracer) sorted() []*Hop {
	return slices.SortedFunc(maps.Values(t.hops), func(a, b *Hop) int { return cmp.Compare(a.ID, b.ID) })
}
