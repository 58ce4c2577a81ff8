// Package schema is the versioned catalogue of the relational stores' tables.
// It compares a live store with the catalogue, and plans what the store lacks.
// A [Speller] turns that into one database's DDL.
package schema
