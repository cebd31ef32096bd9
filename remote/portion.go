package remote

import (
	"sync"
	"time"

	"github.com/brock/brock/internal/engine/proxy"
	"github.com/brock/brock/internal/limit"
	"github.com/brock/brock/internal/wire"
)

const (
	// portionWork is about how long a handler should take for a whole portion. That is long beside a round trip, and short to a person.
	portionWork = 20 * time.Millisecond
	// portionLife is the longest that a slow handler keeps acks unreported, or messages from other workers.
	portionLife = 200 * time.Millisecond
)

// A portion is the messages that one worker has been lent in one round trip. The worker bets that its
// handler will stay as quick as it has been. If that proves wrong, a timer gives back what has not been started.
type portion struct {
	link    *link
	worker  int
	decoder decoder
	began   time.Time
	timer   *time.Timer // nil for a portion of one

	mu           sync.Mutex // guards the rest, and keeps the reports in order
	waiting      []proxy.Loan
	outcomes     []proxy.Outcome // not yet reported
	handled      int
	emittedBytes int
	broken       map[int]bool // the chains in which a message is not done
}

func newPortion(l *link, frame *wire.Portion) *portion {
	return &portion{link: l, worker: frame.Worker, decoder: l.newDecoder(), waiting: frame.Loans, outcomes: make([]proxy.Outcome, 0, len(frame.Loans))}
}

func (p *portion) begin() {
	p.began = time.Now()
	if len(p.waiting) > 1 {
		p.timer = time.AfterFunc(portionLife, func() { p.report(0) })
	}
}

// next returns the next message to handle, or nil, and how many there are from that one on.
// It passes over those that must not overtake one which has failed.
func (p *portion) next() (loan *proxy.Loan, coming int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.waiting) > 0 && p.emittedBytes < limit.CreditBytes {
		loan, coming = &p.waiting[0], len(p.waiting)
		p.waiting = p.waiting[1:]
		if !p.broken[loan.Chain] {
			return loan, coming
		}
		p.outcomes = append(p.outcomes, proxy.Outcome{Ticket: loan.Ticket, Verdict: proxy.Returned})
	}
	return nil, 0
}

// finish follows the handler of a message from next.
func (p *portion) finish(loan *proxy.Loan, outcome proxy.Outcome, emittedBytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outcomes = append(p.outcomes, outcome)
	p.handled++
	p.emittedBytes += emittedBytes
	if outcome.Verdict != proxy.Done && loan.Chain != 0 {
		if p.broken == nil {
			p.broken = map[int]bool{}
		}
		p.broken[loan.Chain] = true
	}
}

// nextCredit returns the size of the worker's next portion. It is at most twice what was handled
// of this one, so a handler that often fails or emits much has little to give back.
func (p *portion) nextCredit() int {
	perMessage := time.Since(p.began) / time.Duration(max(p.handled, 1))
	return max(min(2*p.handled, int(portionWork/max(perMessage, time.Microsecond)), limit.Credit), 1)
}

// close is the worker's last call.
func (p *portion) close(credit int) {
	if p.timer != nil {
		p.timer.Stop()
	}
	p.report(credit)
}

// report sends what has been done so far, and gives back what has not been started.
func (p *portion) report(credit int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, loan := range p.waiting {
		p.outcomes = append(p.outcomes, proxy.Outcome{Ticket: loan.Ticket, Verdict: proxy.Returned})
	}
	if len(p.outcomes) > 0 || credit > 0 {
		p.link.Send(&wire.Report{Worker: p.worker, Outcomes: p.outcomes, Credit: credit})
	}
	p.waiting, p.outcomes = nil, nil
}
