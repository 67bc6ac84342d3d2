// Package schema describes keyspaces, tables, columns and types, and encodes keys.
//
// Everything here is immutable once a [Snapshot] holds it: a change copies what it touches and
// shares the rest, so readers need no lock. Storage addresses data by a table's Storage id and a
// column's id. Neither is ever reused, so dropped or truncated data cannot come back.
package schema
