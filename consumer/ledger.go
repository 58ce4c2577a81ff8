package consumer

import "github.com/twmb/franz-go/pkg/kgo"

// ledger knows how far a partition may be committed. It keeps only the unfinished records,
// so that one stuck record costs no memory for the millions that finish behind it.
type ledger struct {
	first, last *receipt
	// next is the offset after the last record seen.
	next kgo.EpochOffset
	seen bool
}

// receipt is an unfinished record's place in its ledger.
type receipt struct {
	// resume is where to read from to get this record again.
	resume         kgo.EpochOffset
	earlier, later *receipt
}

// open enters the next record.
func (l *ledger) open(r *receipt, epoch int32, offset int64) {
	if r.resume = l.next; !l.seen || offset < l.next.Offset { // the log can be truncated and read again
		r.resume = kgo.EpochOffset{Epoch: epoch, Offset: offset}
	}
	l.next, l.seen = kgo.EpochOffset{Epoch: epoch, Offset: offset + 1}, true
	if r.earlier = l.last; l.last == nil {
		l.first = r
	} else {
		l.last.later = r
	}
	l.last = r
}

func (l *ledger) finish(r *receipt) {
	if r.earlier == nil {
		l.first = r.later
	} else {
		r.earlier.later = r.later
	}
	if r.later == nil {
		l.last = r.earlier
	} else {
		r.later.earlier = r.earlier
	}
	r.earlier, r.later = nil, nil
}

// committable is the offset before which everything is finished.
func (l *ledger) committable() (kgo.EpochOffset, bool) {
	if l.first != nil {
		return l.first.resume, true
	}
	return l.next, l.seen
}
