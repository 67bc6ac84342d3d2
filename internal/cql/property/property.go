// Package property reads the WITH clauses of keyspaces, tables and indexes into the schema's typed
// settings, and shows those settings again as Cassandra would.
//
// It accepts what Cassandra 5.0 accepts and refuses the rest with Cassandra's class of error. An
// option that has no effect here is stored and reported in a [Notes], never dropped in silence.
package property

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

// Notes collects what a client should be told about the options of one statement.
type Notes struct {
	remarks []string
	unused  []string
}

// Remark adds a warning.
func (n *Notes) Remark(format string, args ...any) {
	n.remarks = append(n.remarks, fmt.Sprintf(format, args...))
}

// Warnings returns the notes, with all options that have no effect named in one.
func (n *Notes) Warnings() []string {
	if len(n.unused) == 0 {
		return n.remarks
	}
	names := strings.Join(slices.Sorted(slices.Values(n.unused)), ", ")
	return append(n.remarks, "These options are stored but have no effect in Anillo: "+names)
}

func unknown(p syntax.Property) error { return cqlerr.Syntax("Unknown property '%s'", p.Name) }

func asText(p syntax.Property) (string, error) {
	if p.Map != nil {
		return "", cqlerr.Syntax("Invalid value for property '%s'. It should be a string", p.Name)
	}
	return p.Value, nil
}

// asMap returns a copy of a property's map.
func asMap(p syntax.Property) (map[string]string, error) {
	if p.Map == nil {
		return nil, cqlerr.Syntax("Invalid value for property '%s'. It should be a map.", p.Name)
	}
	return maps.Clone(p.Map), nil
}

func asInt(p syntax.Property) (int64, error) {
	text, err := asText(p)
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, cqlerr.Syntax("Invalid integer value %s for '%s'", text, p.Name)
	}
	return n, nil
}

func asDouble(p syntax.Property) (float64, error) {
	text, err := asText(p)
	if err != nil {
		return 0, err
	}
	f, ok := parseFinite(text)
	if !ok {
		return 0, cqlerr.Syntax("Invalid double value %s for '%s'", text, p.Name)
	}
	return f, nil
}

func asBool(p syntax.Property) (bool, error) {
	text, err := asText(p)
	if err != nil {
		return false, err
	}
	switch strings.ToLower(text) {
	case "1", "true", "yes":
		return true, nil
	case "0", "false", "no":
		return false, nil
	}
	return false, cqlerr.Syntax("Invalid boolean value %s for '%s'. Use true or false.", text, p.Name)
}

// parseFinite refuses NaN and the infinities, which no option means and JSON cannot store.
func parseFinite(text string) (float64, bool) {
	f, err := strconv.ParseFloat(text, 64)
	return f, err == nil && !math.IsNaN(f) && !math.IsInf(f, 0)
}

func formatDouble(f float64) string { return value.Text(schema.Double, value.Double(f)) }

// qualify puts a class name that has no package into the given one.
func qualify(class, pkg string) string {
	if strings.Contains(class, ".") {
		return class
	}
	return pkg + class
}

func sortedKeys(m map[string]string) string {
	return strings.Join(slices.Sorted(maps.Keys(m)), ", ")
}

// subOptions hands out the entries of a map option one by one, keeping the first error. What is
// left at the end was not understood.
type subOptions struct {
	option string
	rest   map[string]string
	notes  *Notes
	err    error
}

func (s *subOptions) fail(format string, args ...any) {
	if s.err == nil {
		s.err = cqlerr.Config(format, args...)
	}
}

func (s *subOptions) take(name string) (string, bool) {
	text, ok := s.rest[name]
	delete(s.rest, name)
	return text, ok
}

// ignore takes entries that have no effect here.
func (s *subOptions) ignore(names ...string) {
	for _, name := range names {
		if _, ok := s.take(name); ok {
			s.notes.unused = append(s.notes.unused, s.option+"."+name)
		}
	}
}

// integer takes a whole number of the given width in bits, or returns fallback.
func (s *subOptions) integer(name string, bits int, fallback int64) int64 {
	text, ok := s.take(name)
	if !ok {
		return fallback
	}
	n, err := strconv.ParseInt(text, 10, bits)
	if err != nil {
		s.fail("%s is not a parsable int (base10) for %s", text, name)
		return fallback
	}
	return n
}

func (s *subOptions) float(name string, fallback float64) float64 {
	text, ok := s.take(name)
	if !ok {
		return fallback
	}
	f, ok := parseFinite(text)
	if !ok {
		s.fail("%s is not a parsable float for %s", text, name)
		return fallback
	}
	return f
}

func (s *subOptions) boolean(name string, fallback bool) bool {
	text, ok := s.take(name)
	if !ok {
		return fallback
	}
	if !isBool(text) {
		s.fail("%s should either be 'true' or 'false', not %s", name, text)
	}
	return strings.EqualFold(text, "true")
}

func isBool(text string) bool {
	return strings.EqualFold(text, "true") || strings.EqualFold(text, "false")
}
