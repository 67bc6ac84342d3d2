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

	fields []sheet.Field // of a CSV file
}

// A Source reads the rows of a file.
type Source struct {
	// Header is what a file of some of these rows must start with.
	Header []byte
	next   func() (Row, error)
	// parse sets a row's values, for which there is a place and a parser for each
	// column of the table. Many goroutines may call it.
	parse func(r *Row, parsers []cellParser, values [][]byte) error
}

// Open starts to read a file of the table's rows.
func (t *Table) Open(file io.Reader, format Format) (*Source, error) {
	if format == JSON {
		return t.openJSON(file)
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
	for i, c := range t.columns {
		if t.kinds[i] == partitionKey && !slices.Contains(columns, i) {
			return nil, fmt.Errorf("the header lacks %s, which is part of the primary key", c.Name)
		}
	}
	next := func() (Row, error) {
		record, err := records.Next()
		return Row{Line: record.Line, Raw: record.Raw, Err: record.Err, fields: record.Fields}, err
	}
	parse := func(r *Row, parsers []cellParser, values [][]byte) (err error) {
		for n, i := range columns {
			if values[i], err = parsers[i].fromCSV(records, r.fields[n]); err != nil {
				return fmt.Errorf("%s: %w", t.columns[i].Name, err)
			}
		}
		return nil
	}
	return &Source{Header: records.RawHeader, next: next, parse: parse}, nil
}

func (t *Table) openJSON(file io.Reader) (*Source, error) {
	text := bufio.NewReader(sheet.Text(file))
	if start, _ := text.Peek(1); string(start) == "[" {
		return nil, errors.New("this is a JSON array, and JSON Lines has one object on each line: convert it with jq -c '.[]'")
	}
	lines, number := bufio.NewScanner(text), 0
	lines.Buffer(nil, maxLineBytes)
	return &Source{parse: t.parseObject, next: func() (Row, error) {
		for lines.Scan() {
			if number++; len(bytes.TrimSpace(lines.Bytes())) > 0 {
				return Row{Line: number, Raw: slices.Concat(lines.Bytes(), []byte("\n"))}, nil
			}
		}
		return Row{Line: number + 1}, cmp.Or(lines.Err(), io.EOF)
	}}, nil
}

func (t *Table) parseObject(r *Row, parsers []cellParser, values [][]byte) error {
	object, err := value.ParseJSON(r.Raw)
	if err != nil {
		return fmt.Errorf("JSON Lines has one whole object on each line: %w", err)
	} else if object.Kind != '{' || !jsontext.Value(r.Raw).IsValid() {
		return errors.New("JSON Lines has one whole object, with distinct names, on each line")
	}
	for n, name := range object.Names {
		i, err := t.column(name)
		if err != nil {
			return err
		}
		if values[i], err = parsers[i].fromJSON(object.Elems[n]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
