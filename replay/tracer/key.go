package tracer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
)

// KeyFlows is the latest flows in which a message has some key.
type KeyFlows struct {
	// Flows has each flow once, the one with the newest such message first. A flow's ID is that message's.
	Flows []*Flow `json:"flows"`
	// More is set if the limit left flows out.
	More bool `json:"more,omitempty"`
	// Asked are the services that searched for the key. Unsearched says, by service, why one did not, or left some messages out.
	Asked      []string          `json:"asked"`
	Unsearched map[string]string `json:"unsearched,omitempty"`
}

// TraceKey traces the flows of a record key, up to limit. Only the key's digest is sent.
func TraceKey(ctx context.Context, client *control.Client, key []byte, limit int) (*KeyFlows, error) {
	if len(key) == 0 || limit < 1 {
		return nil, errors.New("a trace by key needs a key that is not empty, and a limit above 0")
	}
	return untilJudged(ctx, client, func(s *session) (*KeyFlows, error) { return s.traceKey(ctx, key, limit) })
}

// matchesPerFlow is how many of one service's messages with the key a flow is first taken to have.
const matchesPerFlow = 4

// traceKey first asks for only as many messages as the flows may need, so that a key's history adds nothing to its time.
func (s *session) traceKey(ctx context.Context, key []byte, limit int) (*KeyFlows, error) {
	matches := 0 // as many as an answer holds
	if limit < protocol.MaxKeyMatches/matchesPerFlow {
		matches = (limit + 1) * matchesPerFlow
	}
	for ; ; matches = 0 {
		found := &KeyFlows{Flows: []*Flow{}, Asked: []string{}, Unsearched: make(map[string]string)}
		ids, partial, err := s.search(ctx, key, matches, found)
		if err != nil {
			return nil, err
		}
		hops, err := s.drawFlows(ctx, ids, limit, found)
		if err != nil {
			return nil, err
		}
		if found.More || !partial {
			return found, s.diagnose(ctx, hops)
		}
	}
}

// drawFlows adds the flows of ids to found, up to limit, and returns their hops.
func (s *session) drawFlows(ctx context.Context, ids []replay.ID, limit int, found *KeyFlows) (hops []*Hop, err error) {
	drawn := make(map[replay.ID]bool)
	for i, id := range ids {
		if drawn[id] {
			continue
		}
		if found.More = len(found.Flows) == limit; found.More {
			break
		}
		// The next matches are mostly the other messages of this flow and the next, so one query may do for several flows.
		if err := s.prefetch(ctx, ids[i:]); err != nil {
			return nil, err
		}
		flow, err := s.walk(ctx, id)
		if err != nil {
			return nil, err
		}
		if len(flow.Roots) == 0 || slices.ContainsFunc(flow.Roots, func(root *Hop) bool { return drawn[root.ID] }) { // removed since, or cut off from a long flow
			continue
		}
		for _, hop := range flatten(flow.Roots) {
			drawn[hop.ID], hops = true, append(hops, hop)
		}
		found.Flows = append(found.Flows, flow)
	}
	return hops, nil
}

// search returns the ids of the key's messages, the newest first, and notes which services searched.
// If a service reaches a limit above 0, the ids are partial: they go back only as far as its answer.
func (s *session) search(ctx context.Context, key []byte, limit int, found *KeyFlows) (ids []replay.ID, partial bool, err error) {
	query := &protocol.Trace{Header: protocol.Header{Service: protocol.AllServices}, KeyDigest: replay.KeyDigest(key), Limit: limit}
	var able []string
	for _, service := range s.services {
		if service.Status == nil {
			found.Unsearched[service.Name] = service.Problem
		} else if service.Profile.Audit == "" {
			found.Unsearched[service.Name] = "its release is too old to search by key"
		} else {
			able = append(able, service.Name)
		}
	}
	if able == nil {
		return nil, false, nil
	}
	answers, err := s.conn.AskAll(ctx, query, able)
	if err != nil {
		return nil, false, err
	}
	var completeSince time.Time
	newest := make(map[replay.ID]time.Time)
	for _, name := range able {
		answer := answers[name]
		if answer == nil || answer.State != replay.Done {
			found.Unsearched[name] = cmp.Or(answer, &replay.Result{Cause: control.ErrNoAnswer.Error()}).Cause
			continue
		}
		if found.Asked = append(found.Asked, name); answer.Cause != "" {
			found.Unsearched[name] = answer.Cause
		}
		if limit > 0 && len(answer.KeyMatches) == limit {
			partial, completeSince = true, slices.MaxFunc([]time.Time{completeSince, answer.KeyMatches[limit-1].Time}, time.Time.Compare)
		}
		for _, match := range answer.KeyMatches {
			at, known := newest[match.ID]
			if !known {
				ids = append(ids, match.ID)
			}
			if !known || match.Time.After(at) {
				newest[match.ID] = match.Time
			}
		}
	}
	slices.SortFunc(ids, func(a, b replay.ID) int { return cmp.Or(newest[b].Compare(newest[a]), cmp.Compare(b, a)) })
	return slices.DeleteFunc(ids, func(id replay.ID) bool { return newest[id].Before(completeSince) }), partial, nil
}
