package coordinator

import (
	"fmt"
	"strings"
)

// Consistency says how many replicas must answer a request. The values are
// those of the CQL native protocol.
type Consistency uint16

// The consistency levels.
const (
	Any Consistency = iota
	One
	Two
	Three
	Quorum
	All
	LocalQuorum
	EachQuorum
	Serial
	LocalSerial
	LocalOne
)

var consistencyNames = [...]string{
	"ANY", "ONE", "TWO", "THREE", "QUORUM", "ALL",
	"LOCAL_QUORUM", "EACH_QUORUM", "SERIAL", "LOCAL_SERIAL", "LOCAL_ONE",
}

// ParseConsistency returns the level with the given CQL name, in any case.
func ParseConsistency(name string) (Consistency, error) {
	for level, known := range consistencyNames {
		if strings.EqualFold(name, known) {
			return Consistency(level), nil
		}
	}
	return 0, fmt.Errorf("unknown consistency level %q: use one of %s", name, strings.Join(consistencyNames[:], ", "))
}

// String returns the level's CQL name.
func (cl Consistency) String() string {
	if !cl.Valid() {
		return fmt.Sprintf("consistency(%d)", uint16(cl))
	}
	return consistencyNames[cl]
}

// Valid reports whether cl is one of the defined levels.
func (cl Consistency) Valid() bool { return cl <= LocalOne }

// IsSerial reports whether cl asks for Paxos.
func (cl Consistency) IsSerial() bool { return cl == Serial || cl == LocalSerial }

// isLocal reports whether only the coordinator's datacenter counts toward cl.
func (cl Consistency) isLocal() bool {
	return cl == LocalOne || cl == LocalQuorum || cl == LocalSerial
}
