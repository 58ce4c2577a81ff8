// Package testenv gives tests real servers, and on each a fresh topic or
// database that no other test sees.
//
// A server is where its TEST_* environment variable says. If that is unset, the
// first test to ask starts one for the rest of its process. A test whose server
// cannot be had is skipped, or fails under CI=true.
package testenv
