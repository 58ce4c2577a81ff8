// Package boxtest is the conformance suite of store drivers. A driver that passes
// [Run] keeps the contract of [boxes.Driver], and the promises built on it.
package boxtest
