package statement

import (
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/schema"
)

// Scope is what planning one statement needs. It collects the statement's
// variables as their receivers become known.
type Scope struct {
	Env      *Env
	Schema   *schema.Snapshot
	Keyspace string // the session's keyspace, or ""

	// Variables describes the bind markers, in the order of the text.
	Variables []Column
}

// Bind records what receives the bind marker with the given index.
func (s *Scope) Bind(index int, receiver Column) {
	for len(s.Variables) <= index {
		s.Variables = append(s.Variables, Column{})
	}
	s.Variables[index] = receiver
}

// KeyspaceName returns name, or the session's keyspace if name is empty.
func (s *Scope) KeyspaceName(name string) (string, error) {
	if name == "" {
		name = s.Keyspace
	}
	if name == "" {
		return "", cqlerr.Invalid("No keyspace has been specified. USE a keyspace, or explicitly specify keyspace.tablename")
	}
	return name, nil
}

// Table finds a stored or virtual table. An empty keyspace is the session's.
func (s *Scope) Table(keyspace, name string) (*schema.Table, error) {
	keyspace, err := s.KeyspaceName(keyspace)
	if err != nil {
		return nil, err
	}
	if t := s.Env.Virtual.Table(keyspace, name); t != nil {
		return t, nil
	}
	if t := s.Schema.Table(keyspace, name); t != nil {
		return t, nil
	}
	if !s.HasKeyspace(keyspace) {
		return nil, cqlerr.Invalid("keyspace %s does not exist", keyspace)
	}
	return nil, cqlerr.Invalid("table %s does not exist", name)
}

// HasKeyspace reports whether a stored or virtual keyspace has this name.
func (s *Scope) HasKeyspace(name string) bool {
	return s.Schema.Keyspace(name) != nil || s.Env.Virtual.Keyspace(name) != nil
}

// IsVirtual reports whether t is read through Env.Virtual. Such a table cannot
// be written.
func (s *Scope) IsVirtual(t *schema.Table) bool {
	return s.Env.Virtual.Keyspace(t.Keyspace) != nil
}
