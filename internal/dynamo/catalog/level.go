package catalog

import (
	"slices"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/dynamo/fault"
)

// Speaks reports whether the cluster has reached a feature level.
func (c *Catalog) Speaks(level metadata.Level) bool { return c.cluster.State().Speaks(level) }

// CheckLevel refuses a definition that a node of the cluster's feature level would misread.
func (t *Table) CheckLevel(s *metadata.State) error {
	return requireLevel3(s, t.level3Feature())
}

// CheckLevel is [Table.CheckLevel] at the cluster's present level.
func (c *Catalog) CheckLevel(t *Table) error { return t.CheckLevel(c.cluster.State()) }

func requireLevel3(s *metadata.State, feature string) error {
	if feature == "" {
		return nil
	}
	if err := s.Require(metadata.Level3, feature); err != nil {
		return fault.Invalid("%v", err)
	}
	return nil
}

// level3Feature names a part of the definition that belongs to level 3, if it has any.
func (t *Table) level3Feature() string {
	switch {
	case slices.ContainsFunc(t.Indexes, func(x *Index) bool { return x.Keys.MultiAttribute() }):
		return "an index with several attributes in a key"
	case t.Recovery != nil:
		return "point-in-time recovery"
	case t.Origin != nil:
		return "a restore in the background"
	case t.Encryption != "":
		return "SSESpecification"
	case t.Policy != Policy{}:
		return policyFeature
	case t.Stream != nil && t.Stream.Policy != Policy{}:
		return policyFeature
	}
	for _, c := range t.capacities() {
		switch {
		case c.MaxOnDemand != Throughput{}:
			return "OnDemandThroughput"
		case c.Warm != Throughput{}:
			return "WarmThroughput"
		case c.Insights != Insights{}:
			return "the setting of contributor insights"
		}
	}
	return ""
}

const policyFeature = "a resource policy"

func (s *Stream) level3Feature() string {
	if s.Policy != (Policy{}) {
		return policyFeature
	}
	return ""
}
