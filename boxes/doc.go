// Package boxes is the inbox and the outbox.
//
// A [Driver] stores rows and swaps them on a condition; it decides nothing. A
// [Store] holds all the policy above it: claims, leases, the group commit,
// sending, replay and retention. To write a driver, start at [Driver] and run
// the boxtest package against it.
package boxes
