// Package doctest holds the docs against the code: examples compile, links lead somewhere, and named tests exist.
package doctest
