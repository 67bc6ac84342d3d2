package testcontrol

import (
	"slices"

	"github.com/anillodb/anillo/internal/schema"
)

// A Scope limits a control to a CQL keyspace, to a DynamoDB namespace, or to one
// of each. The zero value is everything.
type Scope struct {
	Keyspace string `json:"keyspace"`
	// Namespace is an access key.
	Namespace string `json:"namespace"`
}

// All reports whether the scope is everything.
func (s Scope) All() bool { return s == Scope{} }

// keyspaces names the keyspaces of the schema that a limited scope stands for.
func (s Scope) keyspaces() (names []string) {
	if s.Keyspace != "" {
		names = append(names, s.Keyspace)
	}
	if s.Namespace != "" {
		names = append(names, schema.NamespaceKeyspace(s.Namespace))
	}
	return names
}

// Covers reports whether a keyspace of the schema is in the scope.
func (s Scope) Covers(keyspace string) bool {
	return s.All() || slices.Contains(s.keyspaces(), keyspace)
}

// Includes reports whether all of another scope is in this one.
func (s Scope) Includes(other Scope) bool {
	if other.All() {
		return s.All()
	}
	return !slices.ContainsFunc(other.keyspaces(), func(name string) bool { return !s.Covers(name) })
}
