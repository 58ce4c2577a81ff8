package boxes

import (
	"context"
	"sync"
	"time"
)

// resendPatience is how long a replay job waits for a topic before it leaves those posts to the sweep.
const resendPatience = 5 * time.Second

// Resend is the leader's short cut for large replays. It sends posts at once and then
// records the replay, which takes one write where a reset and a mark take two. Posts that
// it cannot send promptly are reset, so a failing topic holds up nothing. The caller must
// keep its own place, and repeat the call if it did not see it return.
func (s *Store) Resend(ctx context.Context, posts []Post, replay Replay) (report Report, err error) {
	if posts, err = s.screen(ctx, posts, replay, &report); err != nil {
		return report, err
	}
	if replay.DryRun {
		report.Add(Report{Resent: len(posts)})
		return report, nil
	}
	sent, unsent := s.tryResend(ctx, posts, replay.next())
	fingerprint := replay.fingerprint()
	err = s.revise(ctx, s.updates, sent, func(post *Post) bool {
		post.Resends++
		return post.remember(fingerprint)
	})
	if err != nil {
		return report, err
	}
	report.Add(Report{Resent: len(sent)})
	return report, s.reset(ctx, unsent, replay, &report)
}

func (s *Store) tryResend(ctx context.Context, posts []Post, replay PendingReplay) (sent, unsent []Post) {
	flights := make(map[string][]*shipment)
	for i := range posts {
		topic := posts[i].Record.Topic
		flights[topic] = append(flights[topic], &shipment{post: &posts[i], replay: replay})
	}
	ctx, cancel := context.WithTimeout(ctx, resendPatience)
	defer cancel()
	var mu sync.Mutex
	var topics sync.WaitGroup
	for _, flight := range flights {
		topics.Go(func() {
			results := s.options.Producer.Produce(ctx, recordsOf(flight))
			mu.Lock()
			defer mu.Unlock()
			for i, err := range results {
				if err == nil {
					sent = append(sent, *flight[i].post)
				} else {
					unsent = append(unsent, *flight[i].post)
				}
			}
		})
	}
	topics.Wait()
	return sent, unsent
}
