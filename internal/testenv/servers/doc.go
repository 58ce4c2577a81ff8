// Package servers installs real servers into a cache and runs them as
// processes on loopback, for tests and benchmarks that cannot count on Docker.
//
// A fault test starts a server of its own, so that it may kill, stop and
// restart it. Every other test should use the shared ones of package testenv.
// No server, and none of its data, outlives the process that started it.
package servers
