package bulk

import (
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

func TestDatesAsPeopleWriteThem(t *testing.T) {
	for typ, cases := range map[*schema.Type]map[string]string{
		schema.Timestamp: {
			"2026-03-01 10:15:00.250000+0100": "2026-03-01T09:15:00.250Z",
			"2026-03-01T10:15:00-05:00":       "2026-03-01T15:15:00.000Z",
			"2026-03-01 10:15:00 GMT":         "2026-03-01T10:15:00.000Z",
			"2026/3/1 9:05":                   "2026-03-01T09:05:00.000Z",
			"1969-12-31 23:59:59.999":         "1969-12-31T23:59:59.999Z",
			"+12026-03-01T00:00:00.000Z":      "+12026-03-01T00:00:00.000Z",
			"1772360100000":                   "2026-03-01T10:15:00.000Z",
			"1772360100":                      "could count days or seconds",
			"2026-02-31 10:15:00":             "is not a timestamp",
			"01/03/2026":                      "write year, month and day",
		},
		schema.Date: {
			"1969-12-31": "1969-12-31", "2026/03/01": "2026-03-01", "1 Mar 2026": "2026-03-01", "March 1, 2026": "2026-03-01",
			"20260301": "could count", "01.03.2026": "write year, month and day",
		},
		schema.Time: {"9:30": "09:30:00.000000000"},
	} {
		parser := cellParser{typ: typ}
		for text, want := range cases {
			v, err := parser.fromJSON(value.JSON{Kind: '"', Text: text})
			if err == nil && value.Text(typ, v) != want || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("%s %s: got %q, %v; want %s", typ, text, value.Text(typ, v), err, want)
			}
		}
	}
}
