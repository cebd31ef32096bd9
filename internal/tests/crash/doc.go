// Package crash tests that a store keeps all that it confirmed, however it is stopped.
//
//   - model_*: random operations and power cuts, compared with a reference model.
//   - fault_*: each write, sync and store step fails in turn, on a simulated disk.
//   - kill: a real process is killed while it opens, publishes, checkpoints, compacts and reaps.
//   - kill_schedules: one is killed while it schedules, cancels, releases and handles batches.
//   - poison: a handler kills its own process, and only its message is blamed.
//
// They are one package because they share the model and the traffic that it checks.
package crash
