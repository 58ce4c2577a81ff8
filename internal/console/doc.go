// Package console is the operator's web page: one embedded page, and a JSON API over [replay.Client].
package console
