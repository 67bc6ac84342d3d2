package syntax

// A Property is one `name = value` of a WITH clause. Map is not nil when the
// value is a map. Constants are held as their text. No name comes twice.
type Property struct {
	Name  string
	Value string
	Map   map[string]string
}

// CreateKeyspace is a CREATE KEYSPACE statement.
type CreateKeyspace struct {
	node
	Keyspace    string
	IfNotExists bool
	Properties  []Property
}

// AlterKeyspace is an ALTER KEYSPACE statement.
type AlterKeyspace struct {
	node
	Keyspace   string
	IfExists   bool
	Properties []Property
}

// DropKeyspace is a DROP KEYSPACE statement.
type DropKeyspace struct {
	node
	Keyspace string
	IfExists bool
}

// A ColumnDefinition declares a column, or a field of a user type. Mask is the
// function of MASKED WITH, less its first argument; DEFAULT is mask_default().
type ColumnDefinition struct {
	Name   string
	Type   *Type
	Static bool
	Mask   *Call
}

// A PrimaryKey is a PRIMARY KEY clause, written after a column or on its own.
type PrimaryKey struct{ Partition, Clustering []string }

// CreateTable is a CREATE TABLE statement. A valid one has one of PrimaryKeys.
type CreateTable struct {
	node
	Table           Name
	IfNotExists     bool
	Columns         []ColumnDefinition
	PrimaryKeys     []PrimaryKey
	ClusteringOrder []Ordering
	CompactStorage  bool
	Properties      []Property
}

// AlterTable is an ALTER TABLE statement.
type AlterTable struct {
	node
	Table    Name
	IfExists bool
	Change   Alteration
}

// An Alteration is what ALTER TABLE or ALTER TYPE does.
type Alteration interface{ alteration() }

// AddColumns is ADD: of columns, or of one field.
type AddColumns struct {
	IfNotExists bool
	Columns     []ColumnDefinition
}

// DropColumns is DROP. Timestamp is nil without USING TIMESTAMP.
type DropColumns struct {
	IfExists  bool
	Columns   []string
	Timestamp *int64
}

// RenameColumns is RENAME: of columns, or of fields.
type RenameColumns struct {
	IfExists bool
	From, To []string
}

// ChangeType is ALTER name TYPE type, which Cassandra parses and refuses.
type ChangeType struct {
	Column string
	Type   *Type
}

// ChangeMask is ALTER column MASKED WITH, or with a nil Mask, DROP MASKED.
type ChangeMask struct {
	IfExists bool
	Column   string
	Mask     *Call
}

// DropCompactStorage is DROP COMPACT STORAGE.
type DropCompactStorage struct{}

// SetProperties is WITH.
type SetProperties struct{ Properties []Property }

func (*AddColumns) alteration()         {}
func (*DropColumns) alteration()        {}
func (*RenameColumns) alteration()      {}
func (*ChangeType) alteration()         {}
func (*ChangeMask) alteration()         {}
func (*DropCompactStorage) alteration() {}
func (*SetProperties) alteration()      {}

// DropTable is a DROP TABLE statement.
type DropTable struct {
	node
	Table    Name
	IfExists bool
}

// CreateType is a CREATE TYPE statement.
type CreateType struct {
	node
	Type        Name
	IfNotExists bool
	Fields      []ColumnDefinition
}

// AlterType is an ALTER TYPE statement: *AddColumns, *RenameColumns or *ChangeType.
type AlterType struct {
	node
	Type     Name
	IfExists bool
	Change   Alteration
}

// DropType is a DROP TYPE statement.
type DropType struct {
	node
	Type     Name
	IfExists bool
}

// IndexPart tells which part of a column an index covers.
type IndexPart uint8

// The parts of a column: c, VALUES(c), KEYS(c), ENTRIES(c) and FULL(c).
const (
	IndexPlain IndexPart = iota
	IndexValues
	IndexKeys
	IndexEntries
	IndexFull
)

// An IndexTarget is what an index covers.
type IndexTarget struct {
	Column string
	Part   IndexPart
}

// CreateIndex is a CREATE INDEX statement. Name and Class (USING) may be empty.
type CreateIndex struct {
	node
	Name        string
	Table       Name
	IfNotExists bool
	Custom      bool
	Targets     []IndexTarget
	Class       string
	Properties  []Property
}

// DropIndex is a DROP INDEX statement.
type DropIndex struct {
	node
	Index    Name
	IfExists bool
}

// DropAbsent is a DROP of a kind of object that cannot be created here, so that
// clean-up scripts with IF EXISTS run. Kind is "Materialized view", "Function",
// "Aggregate" or "Trigger".
type DropAbsent struct {
	node
	Kind     string
	Name     Name
	IfExists bool
}

// DescribeKind tells what DESCRIBE asks about.
type DescribeKind uint8

// The subjects of DESCRIBE.
const (
	DescribeCluster DescribeKind = iota
	DescribeSchema
	DescribeKeyspaces
	DescribeKeyspace // Name.Keyspace, which is empty for the session's
	DescribeTables
	DescribeTable
	DescribeIndex
	DescribeView
	DescribeTypes
	DescribeType
	DescribeFunctions
	DescribeFunction
	DescribeAggregates
	DescribeAggregate
	DescribeAny // a bare name: a keyspace, a table or an index
)

// Describe is a DESCRIBE statement.
type Describe struct {
	node
	Kind      DescribeKind
	Name      Name
	Full      bool // FULL SCHEMA
	Only      bool // ONLY KEYSPACE
	Internals bool // WITH INTERNALS
}
