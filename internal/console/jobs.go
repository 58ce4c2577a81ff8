package console

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
)

// maxListedJobs is how many of the newest jobs are listed, beside all that have not ended.
const maxListedJobs = 200

// jobCache has the services' jobs, as one query gave them for all pages.
type jobCache struct {
	mu      sync.Mutex
	askedAt time.Time
	list    control.JobList
	err     error
}

// recentJobs asks the services once for each of the monitor's polls. It leaves out those that the poll found
// silent, since each would hold the answer up.
func (s *server) recentJobs(ctx context.Context) (control.JobList, error) {
	client, err := s.conn.client(ctx)
	if err != nil {
		return control.JobList{}, err
	}
	cache := &s.jobs
	cache.mu.Lock()
	defer cache.mu.Unlock()
	services, polledAt := s.monitor.lastServices()
	if cache.askedAt.After(polledAt) {
		return cache.list, cache.err
	}
	var answering []string
	unasked := make(map[string]string)
	for _, service := range services {
		switch {
		case service.Status == nil:
			unasked[service.Name] = service.Problem
		case isTooOld(service):
			unasked[service.Name] = "its release is too old to list any but running jobs"
		default:
			answering = append(answering, service.Name)
		}
	}
	cache.askedAt, cache.list, cache.err = time.Now(), control.JobList{Problems: unasked}, nil
	if answering != nil || services == nil {
		cache.list, cache.err = client.Jobs(s.lifetime, answering...) // one page's leaving must not fail it for the others
		maps.Copy(cache.list.Problems, unasked)
	}
	for _, service := range services { // one that cannot list its jobs still has the running ones in its status
		if service.Status != nil && cache.list.Problems[service.Name] != "" {
			for _, job := range service.Status.Jobs {
				cache.list.Jobs = append(cache.list.Jobs, replay.JobRecord{Accepted: job.Time, Result: job})
			}
		}
	}
	return cache.list, cache.err
}

// isTooOld reports whether a service answers, and runs a release that keeps no list of jobs.
func isTooOld(service control.Service) bool {
	return service.Status != nil && service.Profile != nil && service.Profile.Audit == ""
}

type jobListing struct {
	// Jobs has those that have not ended first, and then the newest.
	Jobs []progress `json:"jobs"`
	// Problems says, by service, why its own list is missing.
	Problems map[string]string `json:"problems,omitempty"`
}

// listJobs adds the console's tasks to the services' jobs. Only a task knows what was confirmed, or what still waits for its service.
func (s *server) listJobs(ctx context.Context, _ struct{}) (jobListing, error) {
	list, err := s.recentJobs(ctx)
	if err != nil {
		return jobListing{}, err
	}
	all, own := s.tasks.begun(), make(map[string]bool)
	for _, task := range all {
		own[task.ID] = task.Phase != failed // the job may have gone on after the console lost track of it
	}
	for i := range list.Jobs {
		job := &list.Jobs[i]
		whole, _, _ := strings.Cut(job.Result.ID, ".") // a long list of ids runs as ID.1, ID.2 and so on
		isOldDryRun := job.Result.DryRun && job.Result.State != replay.Running
		if !own[whole] && !isOldDryRun && job.Result.Type != replay.TypeCancel {
			all = append(all, progressOf(job))
		}
	}
	slices.SortStableFunc(all, func(a, b progress) int { return b.Started.Compare(a.Started) })
	jobs := slices.DeleteFunc(append([]progress{}, all...), func(job progress) bool { return !job.Phase.isActive() })
	ended := slices.DeleteFunc(all, func(job progress) bool { return job.Phase.isActive() })
	return jobListing{append(jobs, ended[:min(len(ended), maxListedJobs)]...), list.Problems}, nil
}

func progressOf(job *replay.JobRecord) progress {
	shown := progress{ID: job.Result.ID, Action: actionOf(job), By: job.Result.By, Started: job.Accepted, Phase: done, Result: &job.Result}
	shown.Count = countOf(shown.Action.Kind, &job.Result)
	if job.Result.State == replay.Running {
		shown.Phase = running
	}
	return shown
}
