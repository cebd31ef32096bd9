package admin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brock/brock"
	"github.com/brock/brock/internal/api"
)

const (
	// replicaBehindAfter is the lag from which a replica that works is a problem.
	replicaBehindAfter = time.Minute
	// refusalShownFor is how long a refused publish stays among the problems.
	refusalShownFor = time.Minute
	// refusingWithin is how recent a refusal must be for a topic that has some room to count as full.
	refusingWithin = 10 * time.Second
)

// A finding is a problem that has not been put into words. Thousands may be found, and only the worst are described.
type finding struct {
	harm     api.Harm
	messages int64 // that come to the harm
	describe func() api.Problem
}

type findings []finding

func (f *findings) add(harm api.Harm, messages int64, describe func() api.Problem) {
	*f = append(*f, finding{harm, messages, describe})
}

// worst describes up to limit of them, the most harmful first.
func (f findings) worst(limit int) []api.Problem {
	slices.SortStableFunc(f, func(a, b finding) int {
		return cmp.Or(a.harm.Compare(b.harm), cmp.Compare(b.messages, a.messages))
	})
	return mapped(f[:min(len(f), limit)], func(found finding) api.Problem {
		p := found.describe()
		p.Harm = found.harm
		return p
	})
}

// stopCause returns why a Log has stopped. A read-only one has not, until a writer has come.
func stopCause(logErr error) error {
	if errors.Is(logErr, brock.ErrReadOnly) && !errors.Is(logErr, brock.ErrLocked) {
		return nil
	}
	return logErr
}

func (f *findings) addStoreProblem(harm api.Harm, cause error, title, what, remedy string) {
	f.add(harm, 0, func() api.Problem {
		return api.Problem{Title: title, What: what, Remedy: remedy, Detail: api.Text(errorText(cause))}
	})
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (f *findings) inStore(stats *brock.Stats, now time.Time) {
	if cause := stopCause(stats.Err); cause != nil {
		f.addStoreProblem(api.Stopped, cause, "The store has stopped",
			"It takes no publishes and delivers nothing. All that it has confirmed is kept.",
			"Fix the cause, if there is one, and restart the service.")
	}
	if stats.DiskFull != nil {
		f.addStoreProblem(api.DiskFull, stats.DiskFull, "The disk is full",
			"Publishes and redrives are refused. Consumers go on, and publishing resumes by itself once there is space.",
			"Free some space or grow the volume. `brock reap` gives back the space of what has been acked.")
	}
	if stats.Replica != nil {
		f.inReplica(stats.Replica)
	}
	if stats.UpkeepPostponed != nil {
		f.addStoreProblem(api.Strained, stats.UpkeepPostponed, "Upkeep is postponed",
			"Disk space or memory cannot be given back.",
			"Give it what the error names: free space, a higher limit, or the end of a backup.")
	}
	if stats.WaitingWrites > 0 {
		f.addStoreProblem(api.Strained, nil, "The disk is behind",
			fmt.Sprintf("Writes come faster than it stores them, so it has %s waiting.", plural(stats.WaitingWrites, "write")),
			"If this lasts, publish less or use a faster disk.")
	}
	for _, refusal := range stats.Refusals {
		if ago := now.Sub(refusal.LastAt); refusal.Count > 0 && ago < refusalShownFor && !isExplained(refusal, stats) {
			f.inRefusal(refusal, ago)
		}
	}
}

func (f *findings) inReplica(r *brock.ReplicaStats) {
	const remedy = "Publishing goes on. Fix what the error names, and the replica catches up by itself. If another writer has taken over, stop this service."
	switch {
	case r.Err != nil && r.Lag > 0:
		f.addStoreProblem(api.Unprotected, r.Err, "Replication is failing", "A restore would lack the commits of the last "+ageText(r.Lag)+".", remedy)
	case r.Err != nil:
		f.addStoreProblem(api.Unprotected, r.Err, "Replication is failing", "New commits may not reach the replica, or old ones may not expire.", remedy)
	case r.Lag >= replicaBehindAfter:
		f.addStoreProblem(api.Unprotected, nil, "The replica is behind", "A restore would lack the commits of the last "+ageText(r.Lag)+".",
			"After a start or an outage, wait for the snapshot to be uploaded. Otherwise the target is too slow.")
	}
}

// isExplained reports whether another problem says all that there is to say about a refusal.
func isExplained(r brock.Refusal, stats *brock.Stats) bool {
	switch {
	case errors.Is(r.Last, brock.ErrDiskFull) && stats.DiskFull != nil:
		return true
	case errors.Is(r.Last, brock.ErrBacklogFull):
		return slices.ContainsFunc(stats.Topics, func(t brock.TopicStats) bool { return t.Room == 0 && (r.LastTopic == "" || r.LastTopic == t.Name) })
	}
	return errors.Is(r.Last, stats.Err)
}

func (f *findings) inRefusal(r brock.Refusal, ago time.Duration) {
	harm, remedy := api.Refused, "If that goes on, remove the cause that the error names. Nothing of a refused publish is stored."
	// A topic with room for three is full to a publisher of batches.
	if errors.Is(r.Last, brock.ErrBacklogFull) && ago < refusingWithin {
		harm, remedy = api.TopicFull, "Get the topic's backlog consumed, raise its cap, or publish smaller batches."
	}
	f.add(harm, 0, func() api.Problem {
		return api.Problem{
			Title: "Publishes were refused: " + strings.ReplaceAll(r.Reason, "_", " "), Topic: r.LastTopic, Detail: api.Text(r.Last.Error()),
			What:   fmt.Sprintf("The last was %s ago. That makes %s since the service started.", ageText(ago), thousands(r.Count)),
			Remedy: remedy,
		}
	})
}

// inTopic returns the worst harm that it finds in a topic and its subscriptions.
func (f *findings) inTopic(t *brock.TopicStats, now time.Time) (worst api.Harm) {
	if t.Room == 0 {
		worst = api.TopicFull
		f.add(api.TopicFull, t.Retained, func() api.Problem { return fullTopic(t) })
	}
	if t.SchedulesWaiting != "" {
		worst = worst.Worse(api.Stuck)
		f.add(api.Stuck, t.Scheduled, func() api.Problem {
			return api.Problem{
				Title: "Scheduled messages of " + t.Name + " are held up", Topic: t.Name, Detail: api.Text(t.SchedulesWaiting),
				What:   "They are due, but cannot enter the topic.",
				Remedy: "Remove the cause. They are then published by themselves.",
			}
		})
	}
	for i := range t.Subscriptions {
		sub := &t.Subscriptions[i]
		if harm, messages := harmOf(t, sub, now); harm != "" {
			worst = worst.Worse(harm)
			f.add(harm, messages, func() api.Problem { return troubledSubscription(t, sub, now) })
		}
	}
	return worst
}

func fullTopic(t *brock.TopicStats) api.Problem {
	p := api.Problem{Title: t.Name + " is full", Topic: t.Name}
	var slowest brock.SubscriptionStats
	for _, sub := range t.Subscriptions {
		if !sub.Config.NonDurable && sub.Backlog >= slowest.Backlog {
			slowest = sub
		}
	}
	if slowest.Name != "" {
		p.What = fmt.Sprintf("It refuses publishes, because its backlog is at its cap. %s has the largest, of %s.", slowest.Name, thousands(slowest.Backlog))
		p.Remedy = fmt.Sprintf("Get %s moving, or raise the cap with `brock topic configure --topic %s --max-backlog N`.", slowest.Name, t.Name)
		return p
	}
	p.What = "It refuses publishes, because no subscription takes its messages."
	p.Remedy = fmt.Sprintf("Create one that keeps them with `brock subscription create --topic %s --subscription NAME`, or raise its --orphan-cap.", t.Name)
	return p
}

func troubledSubscription(t *brock.TopicStats, s *brock.SubscriptionStats, now time.Time) api.Problem {
	sub := subscriptionOf(t, s, now)
	var what []string
	if sub.State != "idle" {
		what = append(what, sub.Why)
	}
	if s.Backlog > 0 && !s.OldestUnacked.IsZero() {
		what = append(what, fmt.Sprintf("Its backlog is %s, and the oldest has waited %s.", thousands(s.Backlog), ageText(now.Sub(s.OldestUnacked))))
	}
	if s.Gap > 0 {
		what = append(what, fmt.Sprintf("It has lost %s to retention.", plural(s.Gap, "message")))
	}
	if s.DeadLetters > 0 {
		what = append(what, fmt.Sprintf("It has %s.", plural(s.DeadLetters, "dead letter")))
	}
	p := api.Problem{
		Title: s.Name + " on " + t.Name, What: strings.Join(what, " "), Remedy: sub.Remedy,
		Topic: t.Name, Subscription: s.Name, State: sub.State, DeadLetters: s.DeadLetters,
	}
	if s.LastFailure != "" && (s.Failing > 0 || sub.Harm == api.Dead) {
		p.Detail = "Last failure: " + sub.LastFailure
	}
	return p
}

// inStrayList is for letters that no subscription counts as its own.
func (f *findings) inStrayList(list api.LetterList) {
	f.add(api.Dead, list.Count, func() api.Problem {
		p := api.Problem{
			Title: fmt.Sprintf("Dead letters of %s on %s, kept on %s", list.Subscription, cmp.Or(list.Topic, "a deleted topic"), list.KeptOn),
			Topic: list.Topic, Subscription: list.Subscription, KeptOn: list.KeptOn, DeadLetters: list.Count,
		}
		letters := plural(list.Count, "dead letter")
		switch {
		case list.Topic == "":
			p.What = fmt.Sprintf("The topic has been deleted, and has left %s.", letters)
			p.Remedy = "Discard them, after exporting any that you need."
		case list.Redrivable:
			p.What = fmt.Sprintf("The subscription has left %s on a dead-letter topic that it no longer uses.", letters)
			p.Remedy = "Redrive or discard them."
		default:
			p.What = fmt.Sprintf("The subscription or trigger has been deleted, and has left %s.", letters)
			p.Remedy = "Discard them, or create it again and redrive them."
		}
		return p
	})
}

func (f *findings) inTrigger(t api.TriggerStatus) {
	if t.Error == "" {
		return
	}
	f.add(api.Stuck, 0, func() api.Problem {
		return api.Problem{
			Title: fmt.Sprintf("Trigger %s/%s cannot run", t.Namespace, t.Name), Detail: api.Text(t.Error),
			What:   "Its events wait.",
			Remedy: "Give the service what the error names, or delete the trigger.",
		}
	})
}
