package bulk

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/sheet"
)

// maxLineBytes bounds a line of JSON, well above the largest row that a server takes.
const maxLineBytes = 64 << 20

// A Row is one row of a file.
type Row struct {
	Line int
	Raw  []byte // as it was written
	Err  error  // why it was not stored

	values [][]byte // one for each column of the table
}

// A Source reads the rows of a file.
type Source struct {
	// Header is what a file of some of these rows must start with.
	Header []byte
	next   func() (Row, error)
}

// Open starts to read a file of the table's rows.
func (t *Table) Open(file io.Reader, format Format) (*Source, error) {
	if format == JSON {
		return t.openJSON(file), nil
	}
	records, err := sheet.Open(file, t.names())
	if err != nil {
		return nil, err
	}
	var columns []int
	for _, heading := range records.Header {
		i, err := t.column(heading)
		if err == nil && slices.Contains(columns, i) {
			err = fmt.Errorf("the header names the column %q twice", heading)
		}
		if err != nil {
			return nil, err
		}
		columns = append(columns, i)
	}
	return &Source{Header: records.RawHeader, next: func() (Row, error) {
		record, err := records.Next()
		r := Row{Line: record.Line, Raw: record.Raw, Err: record.Err, values: make([][]byte, len(t.columns))}
		for i := 0; i < len(record.Fields) && r.Err == nil; i++ {
			c := t.columns[columns[i]]
			if r.values[columns[i]], r.Err = parseCell(records, c.Type, record.Fields[i]); r.Err != nil {
				r.Err = fmt.Errorf("%s: %w", c.Name, r.Err)
			}
		}
		return r, err
	}}, nil
}

func (t *Table) openJSON(file io.Reader) *Source {
	lines, number := bufio.NewScanner(sheet.Text(file)), 0
	lines.Buffer(nil, maxLineBytes)
	return &Source{next: func() (Row, error) {
		for lines.Scan() {
			if number++; len(bytes.TrimSpace(lines.Bytes())) > 0 {
				r := Row{Line: number, Raw: slices.Concat(lines.Bytes(), []byte("\n")), values: make([][]byte, len(t.columns))}
				r.Err = t.parseObject(r.Raw, r.values)
				return r, nil
			}
		}
		return Row{Line: number + 1}, cmp.Or(lines.Err(), io.EOF)
	}}
}

func (t *Table) parseObject(line []byte, values [][]byte) error {
	object, err := value.ParseJSON(line)
	if err != nil || object.Kind != '{' || !jsontext.Value(line).IsValid() {
		return errors.Join(errors.New("JSON Lines has one whole object, with distinct names, on each line"), err)
	}
	for n, name := range object.Names {
		i, err := t.column(name)
		if err != nil {
			return err
		}
		if values[i], err = object.Elems[n].Value(t.columns[i].Type); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
