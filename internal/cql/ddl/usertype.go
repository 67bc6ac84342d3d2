package ddl

import (
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

// maxTypeNodes bounds a type with its user types written out, which is how it is stored and sent.
// A few types that each use the last one twice would otherwise have no practical size.
const maxTypeNodes = 20_000

func resolveType(snapshot *schema.Snapshot, keyspace string, written *syntax.Type) (*schema.Type, error) {
	t, err := statement.ResolveType(snapshot, keyspace, written)
	if err != nil {
		return nil, err
	}
	return t, checkTypeSize(t)
}

func checkTypeSize(t *schema.Type) error {
	nodes := 0
	var tooLarge func(t *schema.Type, depth int) bool
	tooLarge = func(t *schema.Type, depth int) bool {
		nodes++
		return nodes > maxTypeNodes || depth > syntax.MaxDepth ||
			slices.ContainsFunc(t.Elems, func(elem *schema.Type) bool { return tooLarge(elem, depth+1) })
	}
	return unless(!tooLarge(t, 1), "Type %s is too large: with its user types written out, a type may nest %d deep and have %d parts",
		t, syntax.MaxDepth, maxTypeNodes)
}

func (e *edit) createType(s *syntax.CreateType) error {
	k, err := e.openExisting(auth.Create, auth.AllTables(e.keyspace))
	if err != nil {
		return err
	}
	name := s.Type.Name
	if k.Types.Get(name) != nil {
		return unless(s.IfNotExists, "A user type with name '%s' already exists", name)
	}
	if len(s.Fields) > maxColumns {
		return cqlerr.Invalid("A user type may have at most %d fields", maxColumns)
	}
	t := schema.UserType(k.Name, name, nil, nil)
	for _, field := range s.Fields {
		if t.Field(field.Name) >= 0 {
			return cqlerr.Invalid("Duplicate field name '%s' in type '%s'", field.Name, name)
		}
		fieldType, err := e.fieldType(field.Type)
		if err != nil {
			return err
		}
		t.FieldNames, t.Elems = append(t.FieldNames, field.Name), append(t.Elems, fieldType)
	}
	e.change.Types = []*schema.Type{t}
	e.announce(statement.Created, statement.TargetType, name)
	return checkTypeSize(t)
}

func (e *edit) fieldType(written *syntax.Type) (*schema.Type, error) {
	t, err := resolveType(e.state.Schema, e.keyspace, written)
	switch {
	case err != nil:
		return nil, err
	case t.Kind == schema.KindCounter:
		return nil, cqlerr.Invalid("A user type cannot contain counters")
	case t.Kind == schema.KindUser && t.MultiCell():
		return nil, cqlerr.Invalid("A user type cannot contain non-frozen UDTs")
	}
	return t, nil
}

func (e *edit) alterType(s *syntax.AlterType) error {
	k, err := e.open(auth.Alter, auth.AllTables(e.keyspace))
	if err != nil {
		return err
	}
	old := e.state.Schema.Type(e.keyspace, s.Type.Name)
	if old == nil {
		return unless(s.IfExists, "Type %s.%s doesn't exist", e.keyspace, s.Type.Name)
	}
	t := schema.UserType(old.Keyspace, old.Name, slices.Clone(old.FieldNames), slices.Clone(old.Elems))
	switch change := s.Change.(type) {
	case *syntax.AddColumns:
		err = e.addField(k, t, change.Columns[0], change.IfNotExists)
	case *syntax.RenameColumns:
		err = renameFields(t, change)
	default:
		err = cqlerr.Invalid("Altering field types is no longer supported")
	}
	if err != nil || t.Equal(old) {
		return err
	}
	e.announce(statement.Updated, statement.TargetType, t.Name)
	return e.replaceType(k, t)
}

func (e *edit) addField(k *schema.Keyspace, t *schema.Type, field syntax.ColumnDefinition, ifNotExists bool) error {
	if t.Field(field.Name) >= 0 {
		return unless(ifNotExists, "Cannot add field %s to type %s.%s: a field with name %[1]s already exists", field.Name, k.Name, t.Name)
	}
	fieldType, err := e.fieldType(field.Type)
	if err != nil {
		return err
	}
	const refusal = "Cannot add new field %s of type %s to user type %s.%s as %s"
	if uses(fieldType, t.Name) {
		return cqlerr.Invalid(refusal, field.Name, fieldType, k.Name, t.Name, "it would create a circular reference")
	}
	// The same value written with and without the new field would have two tokens.
	keyed := tablesWith(k, func(c *schema.Column) bool { return c.Kind == schema.PartitionKeyColumn && uses(c.Type, t.Name) })
	if keyed != "" {
		return cqlerr.Invalid(refusal, field.Name, fieldType, k.Name, t.Name,
			"the type is being used in partition key by the following tables: "+keyed)
	}
	t.FieldNames, t.Elems = append(t.FieldNames, field.Name), append(t.Elems, fieldType)
	return nil
}

func renameFields(t *schema.Type, rename *syntax.RenameColumns) error {
	before := slices.Clone(t.FieldNames)
	for i, from := range rename.From {
		if position := slices.Index(before, from); position >= 0 {
			t.FieldNames[position] = rename.To[i]
		} else if !rename.IfExists {
			return cqlerr.Invalid("Unkown field %s in user type %s.%s", from, t.Keyspace, t.Name) //nolint:misspell // Cassandra's words.
		}
	}
	for i, name := range t.FieldNames {
		if t.Field(name) != i {
			return cqlerr.Invalid("Duplicate field name %s in type %s.%s", name, t.Keyspace, t.Name)
		}
	}
	return nil
}

// replaceType puts a user type's new definition into every type and table that holds a copy of it.
func (e *edit) replaceType(k *schema.Keyspace, altered *schema.Type) error {
	for _, t := range k.SortedTypes() {
		if uses(t, altered.Name) {
			t = substitute(t, altered)
			if err := checkTypeSize(t); err != nil {
				return err
			}
			e.change.Types = append(e.change.Types, t)
		}
	}
	for _, t := range k.SortedTables() {
		if !slices.ContainsFunc(t.Columns, func(c *schema.Column) bool { return uses(c.Type, altered.Name) }) {
			continue
		}
		columns := t.CopyColumns()
		for i := range columns {
			c := &columns[i]
			c.Type = substitute(c.Type, altered)
			if err := checkAlteredColumn(t, c); err != nil {
				return err
			}
		}
		e.change.Tables = append(e.change.Tables, t.WithColumns(columns))
	}
	return nil
}

func checkAlteredColumn(t *schema.Table, c *schema.Column) error {
	if nestsUnfrozen(c.Type) {
		return cqlerr.Invalid("Non-frozen UDTs with nested non-frozen collections are not supported for column %s of table %s", c.Name, t)
	}
	if c.InPrimaryKey() {
		if err := checkKeyColumn(c); err != nil {
			return err
		}
	}
	return checkTypeSize(c.Type)
}

func substitute(t, altered *schema.Type) *schema.Type {
	switch {
	case !uses(t, altered.Name):
		return t
	case t.Kind == schema.KindUser && t.Name == altered.Name && t.Frozen:
		return altered.Freeze()
	case t.Kind == schema.KindUser && t.Name == altered.Name:
		return altered
	}
	outer := *t
	outer.Elems = make([]*schema.Type, len(t.Elems))
	for i, elem := range t.Elems {
		outer.Elems[i] = substitute(elem, altered)
	}
	return &outer
}

func (e *edit) dropType(s *syntax.DropType) error {
	k, err := e.open(auth.Drop, auth.AllTables(e.keyspace))
	if err != nil {
		return err
	}
	name := s.Type.Name
	if e.state.Schema.Type(e.keyspace, name) == nil {
		return unless(s.IfExists, "Type '%s.%s' doesn't exist", e.keyspace, name)
	}
	const stillUsed = "Cannot drop user type '%s.%s' as it is still used by %s %s"
	var users []string
	for _, t := range k.SortedTypes() {
		if t.Name != name && uses(t, name) {
			users = append(users, t.Name)
		}
	}
	if users != nil {
		return cqlerr.Invalid(stillUsed, k.Name, name, "user types", strings.Join(users, ", "))
	}
	if tables := tablesWith(k, func(c *schema.Column) bool { return uses(c.Type, name) }); tables != "" {
		return cqlerr.Invalid(stillUsed, k.Name, name, "tables", tables)
	}
	e.change.DropTypes = []schema.QualifiedName{{Keyspace: k.Name, Name: name}}
	e.announce(statement.Dropped, statement.TargetType, name)
	return nil
}

// uses reports whether t is, or contains, the user type with this name.
func uses(t *schema.Type, name string) bool {
	return t.Any(func(t *schema.Type) bool { return t.Kind == schema.KindUser && t.Name == name })
}

// tablesWith lists the tables that have a matching column.
func tablesWith(k *schema.Keyspace, match func(*schema.Column) bool) string {
	var names []string
	for _, t := range k.SortedTables() {
		if slices.ContainsFunc(t.Columns, match) {
			names = append(names, t.String())
		}
	}
	return strings.Join(names, ", ")
}
