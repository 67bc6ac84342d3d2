package modify

import (
	"slices"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/term"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

// jsonRow is the document of an INSERT JSON.
type jsonRow struct {
	document term.Term
	omitted  []byte // the value of a column that it leaves out: null or unset
}

// insertJSON plans an INSERT of every column, from variables of its own.
func (w *write) insertJSON(scope *statement.Scope, s *syntax.Insert) error {
	document, err := term.Prepare(scope, s.JSON, term.For(w.table, &schema.Column{Name: "[json]", Type: schema.Text}))
	if err != nil {
		return err
	}
	w.json = &jsonRow{document: document}
	if s.DefaultUnset {
		w.json.omitted = value.Unset
	}
	var names []string
	var markers []syntax.Term
	for i, column := range w.table.Columns {
		names, markers = append(names, column.Name), append(markers, &syntax.Marker{Index: i})
	}
	private := *scope
	private.Variables = nil
	err = w.insert(&private, names, markers)
	w.PartitionKey = nil
	return err
}

// values returns the value of each of the table's columns.
func (j *jsonRow) values(req *statement.Request, table *schema.Table) ([][]byte, error) {
	text, err := j.document.Eval(req)
	if err != nil {
		return nil, err
	}
	if text == nil || value.IsUnset(text) {
		return nil, errNullDocument
	}
	if err := req.Memory.Fit(value.ParsedBytes(text)); err != nil {
		return nil, err
	}
	document, err := value.ParseJSON(text)
	switch {
	case err != nil:
		return nil, cqlerr.Invalid("Could not decode JSON string as a map: %v. (String was: %s)", err, text)
	case document.Kind == 'n':
		return nil, errNullDocument
	case document.Kind != '{':
		return nil, cqlerr.Invalid("Could not decode JSON string as a map: it is not an object. (String was: %s)", text)
	}
	values := slices.Repeat([][]byte{j.omitted}, len(table.Columns))
	for i, name := range document.Names {
		name = value.ColumnName(name)
		at := slices.IndexFunc(table.Columns, func(c *schema.Column) bool { return c.Name == name })
		if at < 0 {
			return nil, cqlerr.Invalid("JSON values map contains unrecognized column: %s", name)
		}
		if values[at], err = document.Elems[i].Value(table.Columns[at].Type); err != nil {
			return nil, cqlerr.Invalid("Error decoding JSON value for %s: %v", name, err)
		}
	}
	return values, nil
}

var errNullDocument = cqlerr.Invalid("Got null for INSERT JSON values")
