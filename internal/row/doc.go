// Package row is the vocabulary that every layer shares: keys, cells,
// tombstones, their one encoding, and the one function that reconciles them.
//
// A table is a sequence of partitions in Key order. A partition is a sequence
// of entries ordered by clustering and then path, both compared as bytes:
//
//	partition tombstone      the empty clustering
//	static row               Static, then the elements of its collections
//	rows                     components and At, each followed by its elements
//	range-tombstone bounds   a prefix of components and Before or After
//
// A source of entries is a Cursor. Scan turns it into an Iterator that answers
// a Query, and Merge reconciles iterators. Merging is commutative, associative
// and idempotent, and never reads a clock or applies a deletion: Purge does
// that for storage and digests, and Reader for the front doors.
//
// Write timestamps are microseconds. Expiry and deletion times are seconds.
// The decoders here trust their input: whatever comes from outside the node, and
// whatever is about to be logged, passes Validate first.
package row
