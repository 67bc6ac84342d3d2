package describe

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cql/property"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/system"
	"github.com/anillodb/anillo/internal/schema"
)

func qualified(keyspace, name string) string {
	return syntax.Quote(keyspace) + "." + syntax.Quote(name)
}

// commentOut wraps the outline of a virtual keyspace or table, so that a dump that has it still loads.
func commentOut(kind, name, outline string) string {
	return fmt.Sprintf("/*\nWarning: %s %s is a virtual %s and cannot be recreated with CQL.\nStructure, for reference:\nVIRTUAL %s\n*/",
		kind, name, strings.ToLower(kind), outline)
}

func createKeyspace(k *schema.Keyspace) string {
	if system.IsVirtual(k.Name) {
		return commentOut("Keyspace", k.Name, "KEYSPACE "+k.Name+";")
	}
	return fmt.Sprintf("CREATE KEYSPACE %s WITH replication = %s  AND durable_writes = %t;",
		syntax.Quote(k.Name), property.FormatReplication(k.Replication), !k.NotDurable)
}

func createType(t *schema.Type) string {
	fields := make([]string, len(t.Elems))
	for i, field := range t.Elems {
		fields[i] = syntax.Quote(t.FieldNames[i]) + " " + field.String()
	}
	return "CREATE TYPE " + qualified(t.Keyspace, t.Name) + " " + block(fields) + ";"
}

func block(lines []string) string { return "(\n    " + strings.Join(lines, ",\n    ") + "\n)" }

// CreateTable returns the statement that creates t. With internals it also gives the table's id,
// and repeats its history: each dropped column is made, dropped, and added again if it has been.
func CreateTable(t *schema.Table, internals bool) string {
	name := qualified(t.Keyspace, t.Name)
	var dropped []schema.DroppedColumn
	var options []string
	if internals {
		dropped = slices.DeleteFunc(slices.Clone(t.Dropped), func(d schema.DroppedColumn) bool {
			c := t.Column(d.Name)
			return c != nil && c.InPrimaryKey() // A key column was renamed to it, and cannot be dropped.
		})
		options = append(options, "ID = "+uuid.UUID(t.ID).String())
	}
	if len(t.Clustering) > 0 {
		options = append(options, clusteringOrder(t))
	}
	virtual := system.IsVirtual(t.Keyspace)
	for _, option := range property.ShowTable(&t.Options) {
		if !virtual || option.Name == "comment" {
			options = append(options, option.String())
		}
	}
	text := "TABLE " + name + " " + block(columnLines(t, dropped)) + " WITH " + strings.Join(options, "\n    AND ") + ";"
	if virtual {
		return commentOut("Table", name, text)
	}
	for _, d := range dropped {
		text += fmt.Sprintf("\nALTER TABLE %s DROP %s USING TIMESTAMP %d;", name, syntax.Quote(d.Name), d.At)
		if c := t.Column(d.Name); c != nil {
			text += fmt.Sprintf("\nALTER TABLE %s ADD %s;", name, columnLine(*c))
		}
	}
	return "CREATE " + text
}

// columnLines lists columns as Cassandra does: within each kind, those stored as one cell come first.
func columnLines(t *schema.Table, dropped []schema.DroppedColumn) (lines []string) {
	for _, columns := range [][]*schema.Column{t.PartitionKey, t.Clustering, t.Static, t.Regular} {
		for _, multiCell := range []bool{false, true} {
			for _, c := range columns {
				if c.Type.MultiCell() == multiCell {
					lines = append(lines, columnLine(*c))
				}
			}
		}
	}
	for _, d := range dropped {
		if t.Column(d.Name) == nil {
			d.Type = d.Type.WithoutUserTypes()
			lines = append(lines, columnLine(d.Column))
		}
	}
	if len(t.PartitionKey)+len(t.Clustering) == 1 {
		lines[0] += " PRIMARY KEY"
		return lines
	}
	key := names(t.PartitionKey)
	if len(key) > 1 {
		key = []string{"(" + strings.Join(key, ", ") + ")"}
	}
	return append(lines, "PRIMARY KEY ("+strings.Join(append(key, names(t.Clustering)...), ", ")+")")
}

func columnLine(c schema.Column) string {
	line := syntax.Quote(c.Name) + " " + c.Type.String()
	if c.Kind == schema.StaticColumn {
		line += " static"
	}
	return line
}

func names(columns []*schema.Column) []string {
	quoted := make([]string, len(columns))
	for i, c := range columns {
		quoted[i] = syntax.Quote(c.Name)
	}
	return quoted
}

func clusteringOrder(t *schema.Table) string {
	order := names(t.Clustering)
	for i, c := range t.Clustering {
		if c.Descending {
			order[i] += " DESC"
		} else {
			order[i] += " ASC"
		}
	}
	return "CLUSTERING ORDER BY (" + strings.Join(order, ", ") + ")"
}

func createIndex(t *schema.Table, x *schema.Index) string {
	text := fmt.Sprintf("INDEX %s ON %s (%s)", syntax.Quote(x.Name), qualified(t.Keyspace, t.Name), property.IndexTarget(t, x))
	if x.StorageAttached() {
		text = "CUSTOM " + text + " USING " + syntax.QuoteString(x.Class)
	}
	if len(x.Options) > 0 {
		text += " WITH OPTIONS = " + property.FormatMap(x.Options)
	}
	return "CREATE " + text + ";"
}
