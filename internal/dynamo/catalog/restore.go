package catalog

import (
	"cmp"
	"fmt"
	"regexp"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// TableIn returns a copy of the definition that a table has in any schema, or nil.
func TableIn(s *schema.Snapshot, name string) *Table { return (&view{schema: s}).table(name).clone() }

// LayOut makes a definition that of a new table, by giving it and its parts fresh
// ids. It returns their tables in the schema, and what all tables need beforehand.
func LayOut(t *Table) (tables []*schema.Table, needs schema.Change, err error) {
	t.ID = row.TableID{}
	t.forgetHistory()
	for _, x := range t.Indexes {
		x.ID = row.TableID{}
	}
	if t.Stream != nil {
		t.Stream.ID, t.Stream.Table = row.TableID{}, t.Name
	}
	e := editor{view: &view{schema: new(schema.Snapshot)}}
	err = e.ensureKeyspace()
	needs, e.change = e.change, schema.Change{}
	e.putTable(t)
	return e.change.Tables, needs, cmp.Or(err, e.err)
}

// CheckName refuses a name for a restored table that the API could not address.
func CheckName(name string) error {
	if !regexp.MustCompile(`^[\w.-]{3,255}$`).MatchString(name) {
		return fmt.Errorf("%q is not the name of a DynamoDB table: that is 3 to 255 letters, digits, dots, dashes and underscores", name)
	}
	return nil
}
