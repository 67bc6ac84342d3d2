package ddl

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/property"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

func (e *edit) createIndex(s *syntax.CreateIndex) error {
	k, err := e.openExisting(auth.Alter, auth.Table(e.keyspace, s.Table.Name))
	if err != nil {
		return err
	}
	t := k.Tables.Get(s.Table.Name)
	if t == nil {
		return cqlerr.Invalid("Table '%s' doesn't exist", s.Table.Name)
	}
	if _, taken := k.Index(s.Name); taken != nil {
		return unless(s.IfNotExists, "Index '%s' already exists", s.Name)
	}
	x, err := defineIndex(t, s, &e.notes)
	if err != nil {
		return err
	}
	if x.Name == "" {
		x.Name = freeIndexName(k, t.Name+"_"+s.Targets[0].Column+"_idx")
	} else if checkName("Index", x.Name, maxTableName) != nil {
		return cqlerr.Config("Illegal index name %s: use at most %d letters, digits and underscores", x.Name, maxTableName)
	}
	for _, other := range t.Indexes {
		switch {
		case other.Column != x.Column || other.Target != x.Target:
		case other.Class == x.Class && maps.Equal(other.Options, x.Options):
			return unless(s.IfNotExists, "Index %s is a duplicate of existing index %s", x.Name, other.Name)
		case other.StorageAttached() && x.StorageAttached():
			return cqlerr.Invalid("Cannot create more than one storage-attached index on the same column: %s", s.Targets[0].Column)
		}
	}
	t = t.Clone()
	t.Indexes = append(slices.Clip(t.Indexes), x)
	e.putTable(statement.Updated, t)
	return nil
}

func freeIndexName(k *schema.Keyspace, base string) string {
	base = notInName.ReplaceAllString(base, "")
	for name, n := base, 1; ; name, n = fmt.Sprintf("%s_%d", base, n), n+1 {
		if _, taken := k.Index(name); taken == nil {
			return name
		}
	}
}

func defineIndex(t *schema.Table, s *syntax.CreateIndex, notes *property.Notes) (x *schema.Index, err error) {
	x = &schema.Index{Name: s.Name, Storage: newID()}
	if x.Class, err = indexClass(s); err != nil {
		return nil, err
	}
	if x.Options, err = property.IndexOptions(s.Properties); err != nil {
		return nil, err
	}
	switch {
	case len(s.Properties) > 0 && !x.StorageAttached():
		return nil, cqlerr.Invalid("Cannot specify options for a non-CUSTOM index")
	case t.IsCounter():
		return nil, cqlerr.Invalid("Secondary indexes on counter tables aren't supported")
	case len(s.Targets) == 0:
		return nil, cqlerr.Invalid("Only CUSTOM indexes can be created without specifying a target column, and Anillo has none of that kind")
	case len(s.Targets) > 1 && x.StorageAttached():
		return nil, cqlerr.Invalid("A storage-attached index cannot be created over multiple columns")
	case len(s.Targets) > 1:
		return nil, cqlerr.Invalid("Only CUSTOM indexes support multiple columns")
	}
	c := t.Column(s.Targets[0].Column)
	if c == nil {
		return nil, errUndefinedColumn(t, s.Targets[0].Column)
	}
	if err := checkIndexable(t, c); err != nil {
		return nil, err
	}
	x.Column = c.ID
	if x.Target, err = indexTarget(c, s.Targets[0].Part); err != nil || !x.StorageAttached() {
		return x, err
	}
	term := c.Type
	switch x.Target {
	case schema.IndexKeys:
		term = c.Type.Elems[0]
	case schema.IndexValues:
		term = c.Type.Elems[len(c.Type.Elems)-1]
	case schema.IndexWhole, schema.IndexEntries:
	}
	return x, property.CheckAttachedIndex(x.Options, c, term, notes)
}

// indexClass returns the storage-attached index's name as it was written, or nothing for a plain index.
func indexClass(s *syntax.CreateIndex) (string, error) {
	switch class := strings.ToLower(s.Class); {
	case class == "" && s.Custom:
		return "", cqlerr.Config("CUSTOM index requires specifiying the index class") //nolint:misspell // Cassandra's words.
	case class == "" || class == "legacy_local_table" && !s.Custom:
		return "", nil
	case class == "sai" || class == "storageattachedindex" || s.Class == "org.apache.cassandra.index.sai.StorageAttachedIndex":
		return s.Class, nil
	case strings.HasSuffix(class, "sasiindex"):
		return "", cqlerr.Invalid("SASI indexes are not supported: create the index USING 'sai'")
	default:
		return "", cqlerr.Config("Unable to find custom indexer class '%s'", s.Class)
	}
}

func checkIndexable(t *schema.Table, c *schema.Column) error {
	if c.Kind == schema.PartitionKeyColumn && len(t.PartitionKey) == 1 {
		return cqlerr.Invalid("Cannot create secondary index on the only partition key column %s", c.Name)
	}
	refused := "collections containing durations"
	switch c.Type.Kind {
	case schema.KindDuration:
		refused = "duration columns"
	case schema.KindTuple:
		refused = "tuples containing durations"
	case schema.KindUser:
		refused = "UDTs containing durations"
	}
	return unless(!c.Type.HasDuration(), "Secondary indexes are not supported on %s", refused)
}

func indexTarget(c *schema.Column, part syntax.IndexPart) (schema.IndexTarget, error) {
	if part == syntax.IndexPlain && c.Type.IsCollection() {
		part = syntax.IndexValues
	}
	word := [...]string{syntax.IndexValues: "values", syntax.IndexKeys: "keys", syntax.IndexEntries: "entries", syntax.IndexFull: "full"}[part]
	frozenCollection := c.Type.IsCollection() && !c.Type.MultiCell()
	switch {
	case frozenCollection && part != syntax.IndexFull:
		return 0, cqlerr.Invalid("Cannot create %s() index on frozen column %s. Frozen collections are immutable "+
			"and must be fully indexed by using the 'full(%[2]s)' modifier", word, c.Name)
	case !frozenCollection && part == syntax.IndexFull:
		return 0, cqlerr.Invalid("full() indexes can only be created on frozen collections")
	case !c.Type.IsCollection() && part != syntax.IndexPlain:
		return 0, cqlerr.Invalid("Cannot create %s() index on %s. Non-collection columns only support simple indexes", word, c.Name)
	case c.Type.Kind == schema.KindUser && c.Type.MultiCell():
		return 0, cqlerr.Invalid("Cannot create index on non-frozen UDT column %s", c.Name)
	case part == syntax.IndexPlain || part == syntax.IndexFull:
		return schema.IndexWhole, nil
	case part == syntax.IndexValues:
		return schema.IndexValues, nil
	case c.Type.Kind != schema.KindMap:
		return 0, cqlerr.Invalid("Cannot create index on %s of column %s with non-map type", word, c.Name)
	case part == syntax.IndexKeys:
		return schema.IndexKeys, nil
	default:
		return schema.IndexEntries, nil
	}
}

func (e *edit) dropIndex(s *syntax.DropIndex) error {
	var t *schema.Table
	var x *schema.Index
	if k := e.state.Schema.Keyspace(e.keyspace); k != nil {
		t, x = k.Index(s.Index.Name)
	}
	if x == nil {
		return unless(s.IfExists, "Index '%s.%s' doesn't exist", e.keyspace, s.Index.Name)
	}
	if _, err := e.open(auth.Alter, auth.Table(t.Keyspace, t.Name)); err != nil {
		return err
	}
	t = t.Clone()
	t.Indexes = slices.DeleteFunc(slices.Clone(t.Indexes), func(other *schema.Index) bool { return other == x })
	e.putTable(statement.Updated, t)
	return nil
}
