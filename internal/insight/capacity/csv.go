package capacity

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/anillodb/anillo/internal/sheet"
)

// FindColumns returns where each of a plan's columns stands among these headings.
func FindColumns(headings []string) (map[string]int, error) {
	places := map[string]int{}
	for i, heading := range headings {
		switch column := sheet.Fold(heading); column {
		case KeyColumn, WritesColumn, SizeColumn, ReadsColumn:
			if _, twice := places[column]; twice {
				return nil, fmt.Errorf("two columns are named %s", column)
			}
			places[column] = i
		}
	}
	for _, column := range []string{KeyColumn, WritesColumn, SizeColumn} {
		if _, ok := places[column]; !ok {
			return nil, fmt.Errorf("there is no column %s, only %s", column, strings.Join(headings, ", "))
		}
	}
	if _, ok := places[ReadsColumn]; !ok {
		// Passing over a misspelt column of reads would hide the keys that they make hot.
		for _, heading := range headings {
			if column := sheet.Fold(heading); column == "read" || strings.HasPrefix(column, "reads") || strings.HasPrefix(column, "read_") {
				return nil, fmt.Errorf("the column of reads must be named %s, not %s", ReadsColumn, heading)
			}
		}
	}
	return places, nil
}

// ReadCSV reads a plan from a file as a spreadsheet saves it. Other columns are passed over.
func ReadCSV(file io.Reader) (*Plan, error) {
	r, err := sheet.Open(file, []string{KeyColumn, WritesColumn, SizeColumn, ReadsColumn})
	if err != nil {
		return nil, err
	}
	places, err := FindColumns(r.Header)
	if err != nil {
		return nil, err
	}
	for plan := new(Plan); ; {
		record, err := r.Next()
		if errors.Is(err, io.EOF) && len(plan.keys) == 0 {
			return nil, errors.New("there are no rows under the header")
		} else if errors.Is(err, io.EOF) {
			return plan, nil
		} else if err != nil {
			return nil, err
		}
		if err = record.Err; err == nil {
			err = plan.Add(func(column string) (string, error) {
				i, ok := places[column]
				switch {
				case !ok:
					return "", nil
				case !utf8.ValidString(record.Fields[i].Text):
					return "", sheet.ErrEncoding
				case column == KeyColumn:
					return sheet.Restore(strings.TrimSpace(record.Fields[i].Text)), nil
				}
				// A rate of 2,500 is thousands; a size of 1,500 KB could be either, and is refused.
				text := record.Fields[i].Text
				return r.Number(text, column != SizeColumn && strings.Contains(text, ","))
			})
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", record.Line, err)
		}
	}
}
