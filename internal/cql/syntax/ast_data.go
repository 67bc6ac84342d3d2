package syntax

// A Statement is a parsed statement.
type Statement interface{ statement() }

// node makes the struct that embeds it a Statement.
type node struct{}

func (*node) statement() {}

// Operator compares a column with a value, in WHERE or in IF.
type Operator uint8

// The comparison operators.
const (
	Equal Operator = iota
	NotEqual
	Less
	LessOrEqual
	Greater
	GreaterOrEqual
	In
	Contains
	ContainsKey
	Like
	IsNotNull
)

// Subject tells what stands on the left of a relation.
type Subject uint8

// The subjects of a relation.
const (
	OfColumn  Subject = iota // c = 1
	OfElement                // m[k] = 1
	OfTuple                  // (a, b) > (1, 2)
	OfToken                  // token(a, b) > 1
)

// A Relation is one condition of a WHERE clause.
//
// With In, Value is the *Marker of `IN ?`, or else nil and List holds the values.
// When the subject is a tuple, each value is a *TupleLiteral or a *Marker.
type Relation struct {
	Subject Subject
	Columns []string
	Key     Term // of OfElement
	Op      Operator
	Value   Term
	List    []Term
}

// Select is a SELECT statement.
type Select struct {
	node
	Table             Name
	JSON, Distinct    bool
	Selectors         []Selector // nil for *
	Where             []Relation
	GroupBy           []Term
	OrderBy           []Ordering
	PerPartitionLimit Term
	Limit             Term
	AllowFiltering    bool
}

// A Selector is one result column.
type Selector struct {
	Term  Term
	Alias string
}

// An Ordering is a column of ORDER BY or of CLUSTERING ORDER BY.
type Ordering struct {
	Column     string
	Descending bool
	Nearest    Term // the vector of ANN OF
}

// Using is a USING clause. Each term is nil, an integer *Literal or a *Marker.
type Using struct{ Timestamp, TTL Term }

// If is an IF clause; at most one of its fields is set.
type If struct {
	Exists, NotExists bool
	Conditions        []Condition
}

// A Target is a column, or with Key an element of it, or with Field a field of it.
type Target struct {
	Column string
	Key    Term
	Field  string
}

// A Condition is one comparison of an IF clause. In is held as in a Relation.
type Condition struct {
	Target
	Op    Operator
	Value Term
	List  []Term
}

// Insert is an INSERT statement: of Columns and Values, whose lengths may
// differ, or of JSON, a string *Literal or a *Marker.
type Insert struct {
	node
	Table        Name
	Columns      []string
	Values       []Term
	JSON         Term
	DefaultUnset bool
	If           If
	Using        Using
}

// AssignOp tells how an assignment changes its target.
type AssignOp uint8

// The forms of assignment.
const (
	Set      AssignOp = iota // c = v, c[k] = v, c.f = v
	Add                      // c = c + v, c += v, and c = c -1
	Subtract                 // c = c - v, c -= v
	Prepend                  // c = v + c
)

// An Assignment is one item of SET.
type Assignment struct {
	Target
	Op    AssignOp
	Value Term
}

// Update is an UPDATE statement.
type Update struct {
	node
	Table Name
	Using Using
	Set   []Assignment
	Where []Relation
	If    If
}

// Delete is a DELETE statement; with no Targets it deletes rows.
type Delete struct {
	node
	Table   Name
	Targets []Target
	Using   Using
	Where   []Relation
	If      If
}

// BatchKind is a kind of batch, numbered as in the native protocol.
type BatchKind uint8

// The kinds of batch.
const (
	LoggedBatch BatchKind = iota
	UnloggedBatch
	CounterBatch
)

// Batch is BEGIN BATCH ... APPLY BATCH, of *Insert, *Update and *Delete.
type Batch struct {
	node
	Kind       BatchKind
	Using      Using
	Statements []Statement
}

// Use is a USE statement.
type Use struct {
	node
	Keyspace string
}

// Truncate is a TRUNCATE statement.
type Truncate struct {
	node
	Table Name
}
