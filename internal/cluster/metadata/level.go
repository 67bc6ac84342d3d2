package metadata

import (
	"cmp"
	"fmt"
)

// A Level is a feature level: the formats, messages and metadata that the nodes of a cluster may
// use. It only rises. Below a level no node writes anything of it, so that an older binary can
// take the node's folder back.
type Level int

// The levels. docs/formats.md lists what each adds.
const (
	// Level1 is the first release, which announces no level.
	Level1 Level = iota + 1
	// Level2 adds heartbeats, relays, fences, checked repair marks, joint changes of voters and the home datacenter.
	Level2
	// Level3 adds the settings of DynamoDB tables, global indexes with several attributes in a key, and the cluster's name.
	Level3
	// Level4 adds chained rounds of Paxos, derived indexes, compact outbox messages and the number of a stream's shards.
	Level4
	// Level5 adds SSTables that are cut and trimmed by token range, and the moves, repairs and backups that build on them.
	Level5
	// Level6 adds the imports and exports of DynamoDB tables.
	Level6
	// Level7 adds DynamoDB's namespaces, the count of a keyspace's rewinds, and the messages that save and restore a test's state.
	Level7

	// MaxLevel is the highest level that this build speaks.
	MaxLevel = Level7
)

// OrFirst returns the level that a node means by l, which is zero if it announced none.
func (l Level) OrFirst() Level { return cmp.Or(l, Level1) }

// Level returns the cluster's feature level.
func (s *State) Level() Level { return s.RaisedTo.OrFirst() }

// Speaks reports whether the cluster has reached a level.
func (s *State) Speaks(level Level) bool { return s.Level() >= level }

// Require returns an error that names a feature, unless the cluster has reached its level.
func (s *State) Require(level Level, feature string) error {
	if s.Speaks(level) {
		return nil
	}
	return fmt.Errorf("%s needs feature level %d, and the cluster is at level %d: upgrade every node, and start none with --hold-level",
		feature, level, s.Level())
}

// Raised returns s at a level, or s itself if it has reached that.
func (s *State) Raised(level Level) *State {
	if s.Speaks(level) {
		return s
	}
	next := *s
	next.RaisedTo = level
	if next.Home == "" {
		next.setHome(s.largestDC())
	}
	return &next
}

// level returns the level that a node must speak to understand c, and the feature that makes it so.
func (c *Change) level() (Level, string) {
	switch {
	case c.Level != 0:
		return c.Level, fmt.Sprint("feature level ", c.Level)
	case c.Name != "":
		return Level3, "naming the cluster"
	case c.Home != "":
		return Level2, "setting the home datacenter"
	case c.Fence:
		return Level2, "fencing off earlier requests"
	}
	return Level1, ""
}
