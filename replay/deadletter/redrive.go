package deadletter

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/reprise/reprise/internal/control/protocol"
	"github.com/reprise/reprise/internal/control/rpc"
	"github.com/reprise/reprise/internal/wire"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/replay"
	"github.com/reprise/reprise/replay/control"
	"github.com/reprise/reprise/replay/internal/sender"
)

// DefaultMaxRedrives is the default of [Request.MaxRedrives].
const DefaultMaxRedrives = 3

// Request says which dead letters to redrive or discard, or which parked posts to release.
type Request struct {
	Filter
	// MaxRedrives holds back the dead letters that have been redriven this often.
	MaxRedrives int  `json:"max_redrives,omitempty"`
	DryRun      bool `json:"dry_run,omitempty"`
	// Body, if it is not nil, replaces that of a redriven message. The filter must then match exactly one.
	Body []byte `json:"body,omitzero"`
	// Reason is recorded with a discard, and By with a discard or a release. An empty By becomes user@host.
	Reason string `json:"reason,omitempty"`
	By     string `json:"by,omitempty"`
	// OnSent, which may be nil, is called for each dead letter once the broker has its redrive or discard.
	OnSent func(DeadLetter) `json:"-"`
}

// Summary is what a redrive, a discard or a release did. In a dry run, Sent is how many would be.
type Summary struct {
	Matched int `json:"matched"`
	Sent    int `json:"sent"`
	// Looping counts the dead letters that MaxRedrives held back.
	Looping int  `json:"looping"`
	DryRun  bool `json:"dry_run"`
	// UnmatchedIDs are those of the filter's ids that matched nothing.
	UnmatchedIDs []replay.ID `json:"unmatched_ids,omitempty"`
}

// Redrive sends dead letters back to their service alone, under the ids that they had.
func Redrive(ctx context.Context, client *control.Client, request Request) (Summary, error) {
	return send(ctx, client, request, request.Body != nil, func(letter *wire.DeadLetter) bool {
		if letter.Redrives >= cmp.Or(request.MaxRedrives, DefaultMaxRedrives) {
			return false
		}
		letter.Redrives++
		if request.Body != nil {
			letter.Correct(request.Body)
		}
		return true
	})
}

// Discard closes open dead letters, whose messages are then not handled. It needs a Reason. Sent counts those that it closed.
// The letters stay on their topic, and a [Redrive] with Closed still finds them.
func Discard(ctx context.Context, client *control.Client, request Request) (Summary, error) {
	switch {
	case strings.TrimSpace(request.Reason) == "":
		return Summary{}, errors.New("a discard needs a reason")
	case len(request.Reason) > protocol.MaxReason || len(request.By) > protocol.MaxBy: // every listing holds them in memory
		return Summary{}, fmt.Errorf("a discard's reason may have %d bytes, and the name of who gives it %d", protocol.MaxReason, protocol.MaxBy)
	case request.Closed || request.Body != nil:
		return Summary{}, errors.New("a discard is for open dead letters, and takes no body")
	}
	return send(ctx, client, request, true, func(letter *wire.DeadLetter) bool {
		letter.Discarded, letter.Reason, letter.By = true, request.Reason, cmp.Or(request.By, sender.Name())
		return true
	})
}

// send writes the request's letters to the redrive topic. prepare changes one for that, or holds it back.
// newFormat is set if a worker from before the audit would misread the records.
func send(ctx context.Context, client *control.Client, request Request, newFormat bool, prepare func(*wire.DeadLetter) bool) (Summary, error) {
	conn, summary := (*rpc.Conn)(client), Summary{DryRun: request.DryRun}
	service, err := findService(ctx, client, request.Service)
	switch {
	case err != nil:
		return summary, err
	case service.Status == nil: // so nobody can say which have been handled since
		return summary, conn.NoAnswer(service.Name)
	case newFormat && service.Profile.Audit == "":
		return summary, fmt.Errorf("%s %w to discard or correct a dead letter: upgrade it", service.Name, control.ErrTooOld)
	}
	sendBatch := func(letters []DeadLetter) error {
		var records []message.Record
		var sending []DeadLetter
		for _, letter := range letters {
			if stored := *letter.stored; prepare(&stored) {
				records, sending = append(records, stored.Record(wire.RedriveTopic(service.Name))), append(sending, letter)
			}
		}
		summary.Matched, summary.Looping = summary.Matched+len(letters), summary.Looping+len(letters)-len(records)
		if request.DryRun || records == nil {
			summary.Sent += len(records)
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, rpc.BrokerTimeout)
		defer cancel()
		var first error
		for i, err := range conn.Producer().Produce(ctx, records) {
			if err != nil {
				first = cmp.Or(first, fmt.Errorf("sending to %s: %w", records[i].Topic, err))
				continue
			}
			summary.Sent++
			if request.OnSent != nil {
				request.OnSent(sending[i])
			}
		}
		return first
	}
	if request.Body == nil {
		summary.UnmatchedIDs, err = listBatches(ctx, conn, service, request.Filter, sendBatch)
		return summary, err
	}
	var only []DeadLetter
	summary.UnmatchedIDs, err = listBatches(ctx, conn, service, request.Filter, func(letters []DeadLetter) error {
		only = append(only, letters...)
		if len(only) > 1 {
			return fmt.Errorf("a corrected body is for one dead letter, and several match, such as those with the refs %s and %s", only[0].Ref, only[1].Ref)
		}
		return nil
	})
	if err == nil && len(only) == 1 {
		err = checkEncoding(only[0].Record().Value, request.Body)
	}
	if err == nil {
		err = sendBatch(only)
	}
	return summary, err
}

// checkEncoding refuses the byte-order mark that a Windows editor or shell puts before a text that had none.
func checkEncoding(original, corrected []byte) error {
	for _, mark := range []string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"} {
		if bytes.HasPrefix(corrected, []byte(mark)) && !bytes.HasPrefix(original, []byte(mark)) && utf8.Valid(original) {
			return errors.New("the corrected body starts with a byte-order mark, and the original does not: save it as UTF-8 without one")
		}
	}
	return nil
}
