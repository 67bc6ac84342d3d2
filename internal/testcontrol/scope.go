package testcontrol

import (
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/schema"
)

// A Scope limits a control to a CQL keyspace, to a DynamoDB namespace, or to one
// of each. The zero value is everything.
type Scope struct {
	Keyspace string `json:"keyspace"`
	// Namespace is an access key.
	Namespace string `json:"namespace"`
}

// maxNamespaceBytes is AWS's limit on the id of an access key.
const maxNamespaceBytes = 128

// CheckNamespace refuses an access key that cannot name a namespace.
func CheckNamespace(key string) error {
	unfit := func(r rune) bool { return r <= ' ' || r > '~' || r == '/' || r == ',' }
	if len(key) > maxNamespaceBytes || strings.ContainsFunc(key, unfit) {
		return Refusef("the access key of a namespace is up to %d ASCII characters, with no space, comma or slash, not %.200q", maxNamespaceBytes, key)
	}
	return nil
}

// All reports whether the scope is everything.
func (s Scope) All() bool { return s == Scope{} }

// Keyspaces names the keyspaces of the schema that a limited scope stands for.
func (s Scope) Keyspaces() (names []string) {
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
	return s.All() || slices.Contains(s.Keyspaces(), keyspace)
}

// Includes reports whether all of another scope is in this one.
func (s Scope) Includes(other Scope) bool {
	if other.All() {
		return s.All()
	}
	return !slices.ContainsFunc(other.Keyspaces(), func(name string) bool { return !s.Covers(name) })
}
