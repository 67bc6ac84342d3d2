package ddl

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/property"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

// openTable demands a permission on a table and returns it. Without an error, nil means that it
// does not exist and ifExists excuses that.
func (e *edit) openTable(p auth.Permission, name string, ifExists bool) (*schema.Table, error) {
	if _, err := e.open(p, auth.Table(e.keyspace, name)); err != nil {
		return nil, err
	}
	if t := e.state.Schema.Table(e.keyspace, name); t != nil {
		return t, nil
	}
	return nil, unless(ifExists, "Table '%s.%s' doesn't exist", e.keyspace, name)
}

func (e *edit) dropTable(s *syntax.DropTable) error {
	t, err := e.openTable(auth.Drop, s.Table.Name, s.IfExists)
	if t == nil {
		return err
	}
	e.change.DropTables = []schema.QualifiedName{{Keyspace: t.Keyspace, Name: t.Name}}
	e.directory().Forget(auth.Table(t.Keyspace, t.Name))
	e.announce(statement.Dropped, statement.TargetTable, t.Name)
	return nil
}

func (e *edit) truncate(s *syntax.Truncate) error {
	if _, err := e.open(auth.Modify, auth.Table(e.keyspace, s.Table.Name)); err != nil {
		return err
	}
	scope := statement.Scope{Env: e.env, Schema: e.state.Schema}
	t, err := scope.Table(e.keyspace, s.Table.Name)
	if err != nil {
		return err
	}
	e.change.Tables = []*schema.Table{t.Truncated(newID)}
	return nil
}

func (e *edit) alterTable(s *syntax.AlterTable) error {
	old, err := e.openTable(auth.Alter, s.Table.Name, s.IfExists)
	if old == nil {
		return err
	}
	t := old
	switch change := s.Change.(type) {
	case *syntax.AddColumns:
		t, err = e.addColumns(t, change)
	case *syntax.DropColumns:
		t, err = e.dropColumns(t, change)
	case *syntax.RenameColumns:
		t, err = renameColumns(t, change)
	case *syntax.SetProperties:
		t, err = e.setProperties(t, change.Properties)
	case *syntax.DropCompactStorage:
		e.notes.Remark("DROP COMPACT STORAGE has no effect: %s is an ordinary table, as all are in Anillo", t)
	case *syntax.ChangeType:
		err = cqlerr.Invalid("Altering column types is no longer supported")
	case *syntax.ChangeMask:
		if change.Mask != nil {
			err = errMasking
		} else if t.Column(change.Column) == nil {
			err = unless(change.IfExists, "Column with name '%s' doesn't exist on table '%s'", change.Column, t.Name)
		}
	}
	if err == nil && t != old {
		e.putTable(statement.Updated, t)
	}
	return err
}

func (e *edit) setProperties(old *schema.Table, properties []syntax.Property) (*schema.Table, error) {
	if slices.ContainsFunc(properties, named("id")) {
		return nil, cqlerr.Config("Cannot alter table id.")
	}
	options, err := property.AlterTable(old.Options, properties, &e.notes)
	if err != nil || reflect.DeepEqual(options, old.Options) {
		return old, err
	}
	t := old.Clone()
	t.Options = options
	return t, checkCounterOptions(t)
}

func (e *edit) addColumns(t *schema.Table, add *syntax.AddColumns) (*schema.Table, error) {
	if len(t.Columns)+len(add.Columns) > maxColumns {
		return nil, cqlerr.Invalid("A table may have at most %d columns", maxColumns)
	}
	columns := t.CopyColumns()
	for _, definition := range add.Columns {
		c, err := declareColumn(e.state.Schema, t.Keyspace, definition)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(columns, func(other schema.Column) bool { return other.Name == c.Name }) {
			if !add.IfNotExists {
				return nil, cqlerr.Invalid("Column with name '%s' already exists", c.Name)
			}
			continue
		}
		if err := checkAddition(t, &c); err != nil {
			return nil, err
		}
		columns = append(columns, c)
	}
	if len(columns) == len(t.Columns) {
		return t, nil
	}
	return t.WithColumns(columns), nil
}

// checkAddition applies Cassandra's rules for a new column. Those about dropped columns protect
// nothing here, where a new column has a new id, but they keep a schema's history portable.
func checkAddition(t *schema.Table, c *schema.Column) error {
	if c.Kind == schema.StaticColumn && len(t.Clustering) == 0 {
		return errUselessStatic
	}
	if i := slices.IndexFunc(t.Dropped, func(d schema.DroppedColumn) bool { return d.Name == c.Name }); i >= 0 {
		switch dropped := t.Dropped[i]; {
		case !readsAs(dropped.Type, c.Type):
			return cqlerr.Invalid("Cannot add a column '%s' of type %s, incompatible with previously dropped column '%[1]s' of type %[3]s",
				c.Name, c.Type, dropped.Type)
		case dropped.Kind != c.Kind:
			return cqlerr.Invalid("Cannot re-add previously dropped column '%s' of kind %s, incompatible with previous kind %s",
				c.Name, strings.ToUpper(c.Kind.String()), strings.ToUpper(dropped.Kind.String()))
		case t.IsCounter():
			return cqlerr.Invalid("Cannot re-add previously dropped counter column %s", c.Name)
		}
	}
	switch counter := c.Type.Kind == schema.KindCounter; {
	case counter && !t.IsCounter():
		return cqlerr.Config("%s: Cannot have a counter column (%q) in a non counter table", t, c.Name)
	case !counter && t.IsCounter():
		return cqlerr.Config("%s: Cannot have a non counter column (%q) in a counter table", t, c.Name)
	}
	return nil
}

// readsAs reports whether Cassandra could read cells of the old type as cells of the new.
func readsAs(old, t *schema.Type) bool {
	either := func(kinds ...schema.Kind) bool {
		return slices.Contains(kinds, old.Kind) && slices.Contains(kinds, t.Kind)
	}
	switch {
	case old.MultiCell() != t.MultiCell() || old.Stride() != t.Stride():
		return false
	case t.Kind == schema.KindBlob:
		return true
	case old.Kind == schema.KindASCII && t.Kind == schema.KindText, old.Kind == schema.KindTimeUUID && t.Kind == schema.KindUUID:
		return true
	case either(schema.KindBigint, schema.KindTimestamp):
		return true
	case old.Kind == t.Kind || either(schema.KindTuple, schema.KindUser):
		return len(old.Elems) <= len(t.Elems) && slices.EqualFunc(old.Elems, t.Elems[:len(old.Elems)], readsAs)
	default:
		return false
	}
}

func (e *edit) dropColumns(t *schema.Table, drop *syntax.DropColumns) (*schema.Table, error) {
	at := e.env.Now().UnixMicro()
	if drop.Timestamp != nil {
		at = *drop.Timestamp
	}
	for _, name := range drop.Columns {
		c := t.Column(name)
		switch {
		case c == nil && drop.IfExists:
			continue
		case c == nil:
			return nil, cqlerr.Invalid("Column %s was not found in table '%s'", name, t)
		case c.InPrimaryKey():
			return nil, cqlerr.Invalid("Cannot drop PRIMARY KEY column %s", name)
		case c.Type.Kind == schema.KindUser && c.Type.MultiCell():
			return nil, cqlerr.Invalid("Cannot drop non-frozen column %s of user type %s", name, c.Type)
		}
		if err := checkUnindexed(t, c, "Cannot drop"); err != nil {
			return nil, err
		}
		t = t.WithoutColumn(c, at)
	}
	return t, nil
}

func renameColumns(t *schema.Table, rename *syntax.RenameColumns) (*schema.Table, error) {
	for i, from := range rename.From {
		c, to := t.Column(from), rename.To[i]
		switch {
		case c == nil && rename.IfExists:
			continue
		case c == nil:
			return nil, errUndefinedColumn(t, from)
		case !c.InPrimaryKey():
			return nil, cqlerr.Invalid("Cannot rename non PRIMARY KEY column %s", from)
		case t.Column(to) != nil:
			return nil, cqlerr.Invalid("Cannot rename column %s to %s in table '%s'; another column with that name already exists", from, to, t)
		}
		if err := checkUnindexed(t, c, "Can't rename"); err != nil {
			return nil, err
		}
		columns := t.CopyColumns()
		columns[slices.Index(t.Columns, c)].Name = to
		t = t.WithColumns(columns)
	}
	return t, nil
}

func checkUnindexed(t *schema.Table, c *schema.Column, refusal string) error {
	var names []string
	for _, x := range t.Indexes {
		if x.Column == c.ID {
			names = append(names, x.Name)
		}
	}
	return unless(names == nil, "%s column %s because it has dependent secondary indexes (%s)", refusal, c.Name, strings.Join(names, ", "))
}

func errUndefinedColumn(t fmt.Stringer, name string) error {
	return cqlerr.Invalid("Undefined column name %s in table %s", syntax.Quote(name), t)
}
