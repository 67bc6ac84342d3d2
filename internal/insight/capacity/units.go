// Package capacity holds a partition key's load against the limits that DynamoDB sets for
// one partition. They are a fair warning for CQL too, where one key also has one set of replicas.
package capacity

import "math"

// The units a second that one partition can take, and the bytes in a unit.
const (
	ReadLimit  = 3000
	WriteLimit = 1000

	readUnitBytes  = 4 << 10
	writeUnitBytes = 1 << 10
)

// ReadUnits returns the cost of a strongly consistent read: one unit for each started 4 KB.
func ReadUnits(bytes float64) float64 { return max(1, math.Ceil(bytes/readUnitBytes)) }

// WriteUnits returns the cost of a write: one unit for each started KB.
func WriteUnits(bytes float64) float64 { return max(1, math.Ceil(bytes/writeUnitBytes)) }

// Units is a key's load, in capacity units a second.
type Units struct{ Read, Write float64 }

// Pressure returns the load as a multiple of the limit that it is nearest to, or furthest past.
func (u Units) Pressure() float64 { return max(u.Read/ReadLimit, u.Write/WriteLimit) }

// Hot reports whether the load is past a limit. One exactly at the limit is not.
func (u Units) Hot() bool { return u.Pressure() > 1 }

// Suffixes returns over how many keys the load must be spread for none to be hot.
func (u Units) Suffixes() int { return int(max(1, math.Ceil(u.Pressure()))) }
