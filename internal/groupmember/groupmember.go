// Package groupmember records which workers are members of their service's consumer group, and removes those that are lost.
package groupmember

import (
	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/engine/kv"
)

// Member ties a member of the consumer group to its worker's lease.
//
// A worker that cannot reach the store cannot know whether the others can, so it stays in the group.
// If they can, its lease is deleted and the leader removes its member. If none can, nothing moves.
type Member struct {
	Session boxes.Token `json:"session"`
	ID      string      `json:"member_id"`
	Owner   boxes.Token `json:"owner"`
	// Ended is set by a worker that has left the group, but may not have been able to tell the broker.
	Ended bool `json:"ended,omitempty"`
}

// Bucket keeps members by their sessions.
func Bucket(store kv.Client) kv.Bucket[Member] {
	return kv.Bucket[Member]{Store: store, Kind: "member"}
}
