package api

import "github.com/brock/brock/trigger"

// Trigger is the body of CreateTrigger. Its Timeout hides the one within, whose JSON would be bare nanoseconds.
type Trigger struct {
	trigger.Trigger
	Timeout Duration `json:"timeout"`
}

// TriggerStatus is what Triggers lists, with its Timeout as in [Trigger].
type TriggerStatus struct {
	trigger.Status
	Timeout Duration `json:"timeout"`
}
