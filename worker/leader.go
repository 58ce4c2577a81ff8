package worker

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/audit"
	"github.com/reprise/reprise/internal/control/peer"
	"github.com/reprise/reprise/internal/control/server"
	"github.com/reprise/reprise/internal/engine/lease"
	"github.com/reprise/reprise/internal/groupmember"
	"github.com/reprise/reprise/internal/leader"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
)

// runElection takes part in the election for as long as a broker answers. A leader
// without Kafka can send nothing, and its lease would keep a worker that can from leading.
func (w *Worker) runElection(ctx context.Context) error {
	for {
		err := w.consumer.Contact.While(ctx, w.stand)
		if err != nil || ctx.Err() != nil {
			return err
		}
		if w.consumer.Contact.Err() != nil {
			w.log.Warn("no Kafka broker answers; this worker will not lead until one does")
		}
		if err := leader.Resign(ctx, w.store); err != nil && ctx.Err() == nil {
			return err
		}
	}
}

// stand is one candidacy. A worker without handlers leads only while no worker has any,
// since only those can audit, rerun, and say what the service reads.
func (w *Worker) stand(ctx context.Context) error {
	if w.consumes() {
		return leader.Run(ctx, w.store, w.lead)
	}
	w.awaitConsumers(ctx, false)
	ctx, withdraw := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer withdraw()
	watching.Go(func() { w.awaitConsumers(ctx, true); withdraw() })
	return leader.Run(ctx, w.store, w.lead)
}

// awaitConsumers returns when there are workers that read Kafka, or when there are none, or when ctx ends.
func (w *Worker) awaitConsumers(ctx context.Context, present bool) {
	for {
		heartbeat := w.store.NextHeartbeat()
		_, _ = w.store.Lease(ctx) // heartbeats start with the lease
		workers, err := w.store.Workers(ctx)
		if err == nil && present == slices.ContainsFunc(workers, func(other lease.Worker) bool { return other.Handlers != "" }) {
			return
		}
		select {
		case <-heartbeat:
		case <-ctx.Done():
			return
		}
	}
}

// lead does the leader's duties for one term: sweeping, removing dead members from the group, auditing, and executing control commands.
func (w *Worker) lead(ctx context.Context) {
	w.log.Info("this worker leads")
	s := &w.settings
	busy := w.consumer.Busy
	peers := peer.New(peer.Config{
		Store: w.store, Producer: w.producer, Logger: w.log, Topic: peer.Topic(s.ControlTopic), LeaseTTL: s.LeaseTTL, Wake: w.sweeper.Wake, Busy: busy,
	})
	auditor := audit.New(audit.Config{
		Mode: s.Audit, Reader: w.auditedReader(), Producer: w.producer, Peers: peers, Logger: w.log, LeaseTTL: s.LeaseTTL, Busy: busy,
	})
	w.auditor.Store(auditor)
	var duties sync.WaitGroup
	defer duties.Wait()
	duties.Go(func() { w.sweeper.Run(ctx) })
	duties.Go(func() { groupmember.RemoveLost(ctx, w.store, w.producer, w.log) })
	duties.Go(func() { peers.Run(ctx) })
	duties.Go(func() { auditor.Run(ctx) })
	config := server.Config{
		Store: w.store, Producer: w.producer, Logger: w.log, ControlTopic: s.ControlTopic,
		Handlers: w.handlers, Reader: w.consumer.Reader,
		Profile: w.profile(), Peers: peers, Auditor: auditor, Wake: w.sweeper.Wake, Busy: busy,
		Leader: func(ctx context.Context) (boxes.Token, error) { return leader.Current(ctx, w.store) },
	}
	_ = server.Serve(ctx, config) // it returns only at the end of the term, or of the store
}

func (w *Worker) auditedReader() *audit.Reader {
	return &audit.Reader{Store: w.store, Pipelines: w.dispatcher.Describe(), Handlers: w.handlers, OwnIDs: w.ownIDs(), Retention: w.settings.Retention}
}

// ownIDs reports whether the settings may give a post another id than its own.
func (w *Worker) ownIDs() bool {
	s := &w.settings
	return !strings.EqualFold(s.IDHeader, message.HeaderID) && (s.IDHeader != "" || s.IDField != "")
}

// profile is what the leader tells a trace of this service's handlers.
func (w *Worker) profile() replay.Profile {
	profile := replay.Profile{
		Topics: w.handlers.Topics(), OnlyTypes: w.handlers.OnlyTypes(), Renamed: make(map[string]string), Handlers: make(map[string]string),
		DeadLetterTopic: w.deadLetterTopic, RetentionSeconds: w.settings.Retention.Seconds(), Audit: string(w.settings.Audit),
	}
	for _, pipeline := range w.dispatcher.Describe() {
		profile.Handlers[pipeline.Handler] = pipeline.Topic
		for _, former := range pipeline.Formerly {
			profile.Renamed[former] = pipeline.Handler
		}
		if (w.ownIDs() || pipeline.IDFromBody || !pipeline.HasInbox) && !slices.Contains(profile.Untraced, pipeline.Topic) {
			profile.Untraced = append(profile.Untraced, pipeline.Topic)
		}
	}
	return profile
}
