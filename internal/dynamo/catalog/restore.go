package catalog

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// TableIn returns a copy of the definition that a table of a keyspace has in any schema, or nil.
func TableIn(s *schema.Snapshot, keyspace, name string) *Table {
	namespace, ours := schema.NamespaceOf(keyspace)
	if !ours {
		return nil
	}
	return (&view{schema: s, namespace: namespace}).table(name).Clone()
}

// Renew makes a definition that of a new table: it and its parts get fresh ids when it is stored.
func (t *Table) Renew() {
	t.ID = row.TableID{}
	t.forgetHistory()
	for _, x := range t.Indexes {
		x.ID, x.Backfilling = row.TableID{}, false
	}
	if t.Stream != nil {
		t.Stream.ID, t.Stream.Table = row.TableID{}, t.Name
		t.Stream.Shards = 0 // the cluster that gets the table may be of a lower level
	}
}

// Needs returns the feature level of a definition, and the feature that makes it so, if any.
func (t *Table) Needs() (metadata.Level, string) {
	if t.Namespace != "" {
		return metadata.Level7, "a table of a namespace"
	}
	if feature := t.level3Feature(); feature != "" {
		return metadata.Level3, feature
	}
	return metadata.Level1, ""
}

// LayOut renews a definition. It returns its tables in the schema, and what all tables need beforehand.
func LayOut(t *Table) (tables []*schema.Table, needs schema.Change, err error) {
	t.Renew()
	e := editor{view: &view{schema: new(schema.Snapshot), namespace: t.Namespace}}
	err = e.ensureKeyspace()
	needs, e.change = e.change, schema.Change{}
	e.putTable(t)
	return e.change.Tables, needs, cmp.Or(err, e.err)
}

// defines reports whether a table of the schema holds the definition of one of the API's.
func defines(stored *schema.Table) bool {
	_, ours := schema.NamespaceOf(stored.Keyspace)
	return ours && stored.Extension != nil && !strings.Contains(stored.Name, "/")
}

// Restored reports whether a table of the schema is one that a job has finished restoring.
func Restored(stored *schema.Table) bool {
	t := definitionOf(stored)
	return t != nil && t.Origin != nil && !t.Restoring()
}

// Filling reports whether it is one that a job has yet to finish.
func Filling(stored *schema.Table) bool { return definitionOf(stored).Restoring() }

// definitionOf returns the definition, without ids, that a table of the schema holds, or nil.
func definitionOf(stored *schema.Table) *Table {
	if !defines(stored) {
		return nil
	}
	t := new(Table)
	decode(stored, t)
	return t
}

// RestartRecovery returns a table of the schema with its period of recovery, if it has one, starting at a time.
func RestartRecovery(stored *schema.Table, from time.Time) (*schema.Table, error) {
	if !defines(stored) {
		return stored, nil
	}
	d := description{Table: new(Table)}
	err := json.Unmarshal(stored.Extension, &d)
	if err != nil || d.Recovery == nil {
		return stored, err
	}
	d.Recovery.Enabled = from
	stored = stored.Clone()
	stored.Extension, err = json.Marshal(d)
	return stored, err
}

// CheckName refuses a name for a restored table that the API could not address.
func CheckName(name string) error {
	if !ValidName(name) {
		return fmt.Errorf("%q is not the name of a DynamoDB table: that is 3 to 255 letters, digits, dots, dashes and underscores", name)
	}
	return nil
}
