package stalled

import (
	"context"
	"sync"
	"time"

	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
	"github.com/reprise/reprise/replay/deadletter"
)

// maxParkedAge is how long parked posts are taken to be the same while their count is.
const maxParkedAge = 5 * time.Minute

// Cache spares a program that calls [Find] again and again from reading what has not changed.
// Its zero value is ready for use with one control topic. It is safe for concurrent use.
type Cache struct {
	Letters deadletter.Index
	// parked has a parkedSample for each service's name.
	parked sync.Map
}

// parkedSample is a service's oldest parked posts, and how many it had when they were read.
type parkedSample struct {
	oldest []replay.Post
	count  int
	readAt time.Time
}

// oldestParked returns up to maxExamples. Asking makes the service read a whole page of posts, with their bodies.
func (c *Cache) oldestParked(ctx context.Context, client *control.Client, service control.Service) []replay.Post {
	if service.Status == nil || service.Status.Parked == 0 {
		c.parked.Delete(service.Name)
		return nil
	}
	stored, _ := c.parked.Load(service.Name)
	if last, ok := stored.(parkedSample); ok && last.count == service.Status.Parked && time.Since(last.readAt) < maxParkedAge {
		return last.oldest
	}
	sample := parkedSample{count: service.Status.Parked, readAt: time.Now()}
	_, err := deadletter.ListParked(ctx, client, deadletter.Filter{Service: service.Name}, func(post replay.Post) error {
		sample.oldest = append(sample.oldest, post)
		if len(sample.oldest) == maxExamples {
			return deadletter.ErrStop
		}
		return nil
	})
	if err == nil { // the finding stands without examples
		c.parked.Store(service.Name, sample)
	}
	return sample.oldest
}
