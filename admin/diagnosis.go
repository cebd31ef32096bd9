package admin

import (
	"fmt"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

// behindAfter is how long a message may wait before its subscription counts as behind.
const behindAfter = time.Minute

// harmOf judges a subscription, and counts the messages that the harm is done to.
func harmOf(t *brock.TopicStats, s *brock.SubscriptionStats, now time.Time) (harm api.Harm, messages int64) {
	// A subscription on a dead-letter topic is often there only to keep the letters.
	isAbandoned := s.Consumers == 0 && s.Backlog > 0 && !t.HoldsDeadLetters
	isOld := s.Consumers > 0 && s.Backlog > s.Snoozed && !s.OldestUnacked.IsZero() && now.Sub(s.OldestUnacked) >= behindAfter
	switch {
	case s.Paused && s.Backlog > 0:
		return api.Paused, s.Backlog
	case s.Stalled:
		return api.Losing, s.Backlog
	case isAbandoned || s.Overdue > 0 || s.Blocked > 0 || s.Suspects > 0:
		return api.Stuck, s.Backlog
	case s.Failing > 0 && isOrdered(s.Config.Mode) && s.Backlog > s.Failing:
		return api.Stuck, s.Backlog
	case s.Failing > 0 && s.HeldBack > 0:
		return api.Stuck, s.Failing + s.HeldBack
	case isOld:
		return api.Behind, s.Backlog
	case s.DeadLetters > 0:
		return api.Dead, s.DeadLetters
	case s.Failing > 0:
		return api.Retrying, s.Failing
	case s.Gap > 0:
		return api.Gap, s.Gap
	}
	return "", 0
}

func isOrdered(mode brock.Mode) bool { return mode == brock.Exclusive || mode == brock.Failover }

// remedyFor says what to do about a subscription that is in a state and has come to some harm.
func remedyFor(s *brock.SubscriptionStats, state string, harm api.Harm) string {
	switch {
	case harm == "":
		return ""
	case harm == api.Paused:
		return "Resume it when its consumers are ready."
	case harm == api.Dead:
		return "Fix the cause of its dead letters, and then redrive or discard them."
	case harm == api.Gap:
		return "Those messages are gone. To lose no more, raise the topic's --max-backlog and --max-age, or set --reject-when-full."
	case state == "stalled":
		return "Pause it now, which stops the trimming. Then start or fix its consumer, and resume it."
	case state == "detached":
		return "Start the service that consumes it. If that takes long, pause it so that it loses nothing. If nothing needs it, delete it."
	case state == "hung":
		return "End what the handler waits for. If it ignores its context, only a restart of the service frees it."
	case state == "blocked":
		return "Make room in the topic that it emits to, or on the disk."
	case state == "suspect":
		return "Wait for the verdict. If the process keeps dying, look at the suspect."
	case state == "retrying" && isOrdered(s.Config.Mode):
		return "Fix the cause of the last failure, or skip the message that fails."
	case state == "retrying":
		return "Fix the cause of the last failure."
	case state == "throttled":
		return "If the backlog grows, raise the rate."
	}
	return "Look at its oldest message and its handler's time. If the backlog grows, add Workers; an ordered mode also needs partitions."
}

// diagnose names what most holds a subscription up.
func diagnose(s *brock.SubscriptionStats) (state, why string) {
	switch {
	case s.Paused:
		return "paused", whyPaused(s)
	case s.Overdue > 0 && !s.Stalled:
		return "hung", fmt.Sprintf("Its handler has not returned from %s that timed out. That keeps a worker, and whatever must follow in order, waiting.", plural(s.Overdue, "attempt"))
	case s.Stalled && s.Consumers == 0:
		return "stalled", "No consumer has been attached for so long that the backstops may trim its backlog."
	case s.Stalled:
		return "stalled", "Its consumers have settled nothing for so long that the backstops may trim its backlog."
	case s.Consumers == 0 && s.Suspects > 0:
		return "detached", fmt.Sprintf("No consumer is attached. A process died while handling %s of it.", plural(s.Suspects, "message"))
	case s.Consumers == 0:
		return "detached", "No consumer is attached."
	case s.Backlog == 0:
		return "idle", "It has caught up."
	case s.Blocked > 0:
		return "blocked", "What a handler emitted is waiting for a topic that is full or has an exclusive producer, or for disk space."
	case s.Suspects > 0:
		return "suspect", fmt.Sprintf("A process died while handling %s of it; one that keeps killing it will be dead-lettered.", plural(s.Suspects, "message"))
	case s.Failing > 0 && s.Config.Mode == brock.Shared:
		return "retrying", fmt.Sprintf("%d of its messages failed and will be retried.", s.Failing)
	case s.Failing > 0 && s.HeldBack > 0:
		return "retrying", fmt.Sprintf("%d of its messages failed and will be retried; %d wait behind their keys.", s.Failing, s.HeldBack)
	case s.Failing > 0:
		return "retrying", fmt.Sprintf("%d of its messages failed and will be retried; those that must follow them wait.", s.Failing)
	case s.Throttled:
		return "throttled", whyThrottled(api.SubscriptionConfigOf(s.Config))
	case s.Snoozed > 0 && s.InFlight == 0:
		return "snoozed", fmt.Sprintf("Its handler has put %d of its messages off until later.", s.Snoozed)
	case s.HeldBack > 0:
		return "working", fmt.Sprintf("Its consumers are handling %d at a time; %d wait behind their keys.", s.InFlight, s.HeldBack)
	case s.InFlight == 0:
		return "working", "A consumer is attached, but holds no message just now."
	}
	return "working", fmt.Sprintf("Its consumers are handling %d at a time.", s.InFlight)
}

func whyPaused(s *brock.SubscriptionStats) string {
	const why = "It gets no messages until it is resumed, and loses none meanwhile."
	switch {
	case s.Consumers == 0:
		return why + " No consumer is attached."
	case s.InFlight > 0:
		return fmt.Sprintf("%s Its consumers still hold %d.", why, s.InFlight)
	}
	return why
}

func whyThrottled(cfg api.SubscriptionConfig) string {
	switch {
	case cfg.Rate.N == 0 && cfg.KeyRate.N == 0:
		return "Its batches keep failing, so it waits between them until one succeeds."
	case cfg.KeyRate.N == 0:
		return fmt.Sprintf("Messages wait for its rate of %v.", cfg.Rate)
	case cfg.Rate.N == 0:
		return fmt.Sprintf("Messages wait for its rate of %v for each key.", cfg.KeyRate)
	}
	return fmt.Sprintf("Messages wait for its rate of %v, or of %v for each key.", cfg.Rate, cfg.KeyRate)
}
