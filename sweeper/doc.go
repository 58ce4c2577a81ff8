// Package sweeper sends what no lane will: deposits, replays, and the posts of lost workers.
// One worker of a service leads at a time, and only the leader sweeps.
package sweeper
