package property

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

const (
	locatorPackage = "org.apache.cassandra.locator."
	simpleClass    = locatorPackage + "SimpleStrategy"
	topologyClass  = locatorPackage + "NetworkTopologyStrategy"
	localClass     = locatorPackage + "LocalStrategy"
	factorOption   = "replication_factor"
)

// Datacenters gives the number of nodes in each of the cluster's datacenters.
type Datacenters map[string]int

// Nodes returns the size of the cluster.
func (d Datacenters) Nodes() (n int) {
	for _, nodes := range d {
		n += nodes
	}
	return n
}

// AlterKeyspace returns k with these properties set. A new keyspace starts from its name alone.
func AlterKeyspace(k schema.Keyspace, properties []syntax.Property, cluster Datacenters, notes *Notes) (*schema.Keyspace, error) {
	for _, p := range properties {
		switch p.Name {
		case "durable_writes":
			durable, err := asBool(p)
			if err != nil {
				return nil, err
			}
			if k.NotDurable = !durable; k.NotDurable {
				notes.unused = append(notes.unused, p.Name)
			}
		case "replication":
			written, err := asMap(p)
			if err != nil {
				return nil, err
			}
			if k.Replication, err = parseReplication(&k, written, cluster); err != nil {
				return nil, err
			}
			noteShortage(&k, cluster, notes)
		default:
			return nil, unknown(p)
		}
	}
	return &k, nil
}

func parseReplication(old *schema.Keyspace, written map[string]string, cluster Datacenters) (schema.Replication, error) {
	s := &subOptions{rest: written}
	class, ok := s.take("class")
	if !ok {
		return schema.Replication{}, cqlerr.Config("Missing replication strategy class")
	}
	var r schema.Replication
	switch class = qualify(class, locatorPackage); class {
	case simpleClass:
		r.Factor = takeFactor(s, factorOption, max(1, old.Replication.Factor))
	case topologyClass:
		r.Class, r.Datacenters = schema.NetworkTopologyReplication, takeDatacenters(s, old.Replication.Datacenters, cluster)
	case localClass:
		return r, cqlerr.Invalid("Unable to use given strategy class: LocalStrategy is reserved for internal use.")
	default:
		return r, cqlerr.Config("Unable to find replication strategy class '%s'", class)
	}
	if len(s.rest) > 0 {
		s.fail("Unrecognized strategy option {%s} passed to %s for keyspace %s",
			sortedKeys(s.rest), strings.TrimPrefix(class, locatorPackage), old.Name)
	}
	return r, s.err
}

// takeDatacenters reads a factor for each datacenter. A replication_factor, or naming no datacenter
// at all, stands for every datacenter that has no factor yet: it never lowers one.
func takeDatacenters(s *subOptions, previous map[string]int, cluster Datacenters) map[string]int {
	factors := map[string]int{}
	if _, everywhere := s.rest[factorOption]; everywhere || len(s.rest) == 0 {
		factor := takeFactor(s, factorOption, 1)
		for dc := range cluster {
			factors[dc] = factor
		}
		maps.Copy(factors, previous)
	}
	for dc := range s.rest {
		if _, had := previous[dc]; had || cluster[dc] > 0 {
			factors[dc] = takeFactor(s, dc, 0)
		}
	}
	maps.DeleteFunc(factors, func(_ string, factor int) bool { return factor == 0 })
	return factors
}

func takeFactor(s *subOptions, name string, fallback int) int {
	if strings.Contains(s.rest[name], "/") {
		s.fail("Transient replication is not supported")
	}
	factor := s.integer(name, 32, int64(fallback))
	if factor < 0 {
		s.fail("Replication factor must be non-negative, found %d", factor)
	}
	return int(factor)
}

func noteShortage(k *schema.Keyspace, cluster Datacenters, notes *Notes) {
	const shortage = "Your replication factor %d for keyspace %s is higher than the number of nodes %d"
	if k.Replication.Factor > cluster.Nodes() {
		notes.Remark(shortage, k.Replication.Factor, k.Name, cluster.Nodes())
	}
	for _, dc := range slices.Sorted(maps.Keys(k.Replication.Datacenters)) {
		if factor := k.Replication.Datacenters[dc]; factor > cluster[dc] {
			notes.Remark(shortage+" for datacenter %s", factor, k.Name, cluster[dc], dc)
		}
	}
}

// ShowReplication returns the replication option as system_schema.keyspaces holds it. Drivers place
// replicas from it, so adaptive replication is shown as the simple strategy that it resolves to.
func ShowReplication(r schema.Replication) map[string]string {
	switch r.Class {
	case schema.LocalReplication:
		return map[string]string{"class": localClass}
	case schema.NetworkTopologyReplication:
		shown := map[string]string{"class": topologyClass}
		for dc, factor := range r.Datacenters {
			shown[dc] = strconv.Itoa(factor)
		}
		return shown
	case schema.AdaptiveReplication:
		r.Factor = schema.AdaptiveFactor
	case schema.SimpleReplication:
	}
	return map[string]string{"class": simpleClass, factorOption: strconv.Itoa(r.Factor)}
}

// FormatReplication returns the replication option as CQL, with its class first.
func FormatReplication(r schema.Replication) string {
	shown := ShowReplication(r)
	shown["class"] = strings.TrimPrefix(shown["class"], locatorPackage)
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(shown)), func(key string) bool { return key == "class" })
	return formatEntries(shown, append([]string{"class"}, others...))
}
