package ddl

import (
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/property"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// maxColumns bounds the columns of a table, and the fields of a type.
const maxColumns = 10_000

func (e *edit) createTable(s *syntax.CreateTable) error {
	k, err := e.openExisting(auth.Create, auth.AllTables(e.keyspace))
	if err != nil {
		return err
	}
	if k.Tables.Get(s.Table.Name) != nil {
		return e.exists(s.IfNotExists, s.Table.Name)
	}
	t, err := DefineTable(e.state.Schema, k.Name, s, &e.notes)
	if err != nil {
		return err
	}
	// Even with WITH ID the storage id is new, or a dropped table's log records would fill this one.
	t.ID, t.Storage = newID(), newID()
	if i := slices.IndexFunc(s.Properties, named("id")); i >= 0 {
		if t.ID, err = e.chosenID(s.Properties[i].Value); err != nil {
			return err
		}
	}
	e.grantCreator(auth.Table(k.Name, t.Name))
	e.putTable(statement.Created, t)
	return nil
}

func (e *edit) putTable(kind statement.ChangeKind, t *schema.Table) {
	e.change.Tables = []*schema.Table{t}
	e.announce(kind, statement.TargetTable, t.Name)
}

func (e *edit) chosenID(text string) (row.TableID, error) {
	id, err := uuid.Parse(text)
	if err != nil {
		return row.TableID{}, cqlerr.Config("Invalid table id")
	}
	for _, t := range e.state.Schema.StoredTables() {
		if !t.Local && t.ID == row.TableID(id) {
			return t.ID, cqlerr.Config("ID %s is already used by table %s", id, t)
		}
	}
	return row.TableID(id), nil
}

// DefineTable returns the table that a statement describes, with the id of a built-in table.
func DefineTable(snapshot *schema.Snapshot, keyspace string, s *syntax.CreateTable, notes *property.Notes) (*schema.Table, error) {
	name := s.Table.Name
	if err := checkName("Table", name, maxTableName); err != nil {
		return nil, cqlerr.Config("%v", err)
	}
	columns, err := declareColumns(snapshot, keyspace, s)
	if err != nil {
		return nil, err
	}
	options, err := property.NewTable(slices.DeleteFunc(slices.Clone(s.Properties), named("id")), notes)
	if err != nil {
		return nil, err
	}
	if columns, err = assignKey(columns, s); err != nil {
		return nil, err
	}
	t := schema.NewTable(schema.FixedID(keyspace, name), keyspace, name, columns...)
	t.Options = options
	if err := orderClustering(t, s.ClusteringOrder); err != nil {
		return nil, err
	}
	if len(t.Static) > 0 && len(t.Clustering) == 0 {
		return nil, errUselessStatic
	}
	for _, c := range t.Columns {
		if !c.InPrimaryKey() && (c.Type.Kind == schema.KindCounter) != t.IsCounter() {
			return nil, cqlerr.Invalid("Cannot mix counter and non counter columns in the same table")
		}
	}
	if s.CompactStorage {
		if err := checkCompact(t); err != nil {
			return nil, err
		}
		notes.Remark(compactDifference, t)
	}
	return t, checkCounterOptions(t)
}

var (
	errUselessStatic = cqlerr.Invalid("Static columns are only useful (and thus allowed) if the table has at least one clustering column")
	errMasking       = cqlerr.Invalid("Cannot mask columns because dynamic data masking is not enabled. " +
		"Anillo has the masking functions, for use in SELECT, but no masked columns")
)

func checkCounterOptions(t *schema.Table) error {
	if t.IsCounter() && t.Options.DefaultTTL > 0 {
		return cqlerr.Invalid("Cannot set default_time_to_live on a table with counters")
	}
	return nil
}

func declareColumns(snapshot *schema.Snapshot, keyspace string, s *syntax.CreateTable) ([]schema.Column, error) {
	if len(s.Columns) > maxColumns {
		return nil, cqlerr.Invalid("A table may have at most %d columns", maxColumns)
	}
	columns, seen := make([]schema.Column, len(s.Columns)), map[string]bool{}
	for i, definition := range s.Columns {
		if seen[definition.Name] {
			return nil, cqlerr.Invalid("Duplicate column '%s' declaration for table '%s'", definition.Name, s.Table.Name)
		}
		seen[definition.Name] = true
		var err error
		if columns[i], err = declareColumn(snapshot, keyspace, definition); err != nil {
			return nil, err
		}
	}
	return columns, nil
}

// declareColumn returns a regular or static column.
func declareColumn(snapshot *schema.Snapshot, keyspace string, d syntax.ColumnDefinition) (c schema.Column, err error) {
	c.Name, c.Kind = d.Name, schema.RegularColumn
	if d.Static {
		c.Kind = schema.StaticColumn
	}
	if c.Type, err = resolveType(snapshot, keyspace, d.Type); err != nil {
		return c, err
	}
	if d.Mask != nil {
		return c, errMasking
	}
	if nestsUnfrozen(c.Type) {
		return c, cqlerr.Invalid("Non-frozen UDTs with nested non-frozen collections are not supported for column %s", c.Name)
	}
	return c, nil
}

// nestsUnfrozen reports whether t is an unfrozen user type with an unfrozen field. Such a field's
// elements would need two levels of path.
func nestsUnfrozen(t *schema.Type) bool {
	return t.MultiCell() && slices.ContainsFunc(t.Elems, (*schema.Type).MultiCell)
}

// assignKey returns the columns with those of the primary key first, in key order.
func assignKey(columns []schema.Column, s *syntax.CreateTable) ([]schema.Column, error) {
	table := s.Table.Name
	if len(s.PrimaryKeys) == 0 {
		return nil, cqlerr.Invalid("No PRIMARY KEY specifed for table '%s' (exactly one required)", table) //nolint:misspell // Cassandra's words.
	}
	if len(s.PrimaryKeys) > 1 {
		return nil, cqlerr.Invalid("Multiple PRIMARY KEY specified for table '%s' (exactly one required)", table)
	}
	key := s.PrimaryKeys[0]
	for position, name := range slices.Concat(key.Partition, key.Clustering) {
		i := slices.IndexFunc(columns, func(c schema.Column) bool { return c.Name == name })
		if i < 0 {
			return nil, cqlerr.Invalid("Unknown column '%s' referenced in PRIMARY KEY for table '%s'", name, table)
		}
		if i < position {
			return nil, cqlerr.Invalid("Duplicate column '%s' in PRIMARY KEY clause for table '%s'", name, table)
		}
		if err := checkKeyColumn(&columns[i]); err != nil {
			return nil, err
		}
		columns[i].Kind = schema.ClusteringColumn
		if position < len(key.Partition) {
			columns[i].Kind = schema.PartitionKeyColumn
		}
		columns[i], columns[position] = columns[position], columns[i]
	}
	return columns, nil
}

func checkKeyColumn(c *schema.Column) error {
	switch {
	case c.Type.MultiCell() && c.Type.IsCollection():
		return cqlerr.Invalid("Invalid non-frozen collection type %s for PRIMARY KEY column '%s'", c.Type, c.Name)
	case c.Type.MultiCell():
		return cqlerr.Invalid("Invalid non-frozen user-defined type %s for PRIMARY KEY column '%s'", c.Type, c.Name)
	case c.Type.Kind == schema.KindCounter:
		return cqlerr.Invalid("counter type is not supported for PRIMARY KEY column '%s'", c.Name)
	case c.Type.HasDuration():
		return cqlerr.Invalid("duration type is not supported for PRIMARY KEY column '%s'", c.Name)
	case c.Kind == schema.StaticColumn:
		return cqlerr.Invalid("Static column '%s' cannot be part of the PRIMARY KEY", c.Name)
	}
	return nil
}

// orderClustering applies CLUSTERING ORDER BY, which must name a prefix of the clustering columns.
func orderClustering(t *schema.Table, order []syntax.Ordering) error {
	var names, strangers []string
	for _, o := range order {
		if slices.Contains(names, o.Column) {
			return cqlerr.Invalid("Duplicate column '%s' in CLUSTERING ORDER BY clause for table '%s'", o.Column, t.Name)
		}
		names = append(names, o.Column)
		if c := t.Column(o.Column); c == nil || c.Kind != schema.ClusteringColumn {
			strangers = append(strangers, o.Column)
		}
	}
	if strangers != nil {
		return cqlerr.Invalid("Only clustering key columns can be defined in CLUSTERING ORDER directive: [%s] are not clustering columns",
			strings.Join(strangers, ", "))
	}
	for i, o := range order {
		switch c := t.Clustering[i]; {
		case c.Name == o.Column:
			c.Descending = o.Descending
		case slices.Contains(names, c.Name):
			return cqlerr.Invalid("The order of columns in the CLUSTERING ORDER directive must match that of the clustering columns "+
				"(%s must appear before %s)", c.Name, o.Column)
		default:
			return cqlerr.Invalid("Missing CLUSTERING ORDER for column %s", c.Name)
		}
	}
	return nil
}
