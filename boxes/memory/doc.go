// Package memory is a store that lives and dies with the process, for tests and
// demonstrations. It keeps the whole driver contract except durability.
package memory
