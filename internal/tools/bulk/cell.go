package bulk

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/sheet"
)

// minMillis is the year 1973. A smaller number for a moment is more likely in days or seconds.
const minMillis = 1e11

// The spellings of a date that can be read in only one way. A fraction may follow any seconds.
var (
	dateLayouts = []string{time.DateOnly, "2006/1/2", "2006.1.2", "2 Jan 2006", "2-Jan-2006", "2 January 2006", "Jan 2, 2006", "January 2, 2006"}
	timeLayouts = func() []string {
		layouts := []string{time.RFC3339, "2006-01-02T15:04:05"}
		for _, date := range dateLayouts {
			layouts = append(layouts, date+" 15:04:05Z07:00", date+" 15:04:05Z0700", date+" 15:04:05", date+" 15:04", date)
		}
		return layouts
	}()
)

// A cellParser reads one column's values as export writes them, and as people and spreadsheets do.
type cellParser struct {
	typ    *schema.Type
	layout string // of the last date, which the next most likely shares
}

func (p *cellParser) fromCSV(file *sheet.Reader, f sheet.Field) (v []byte, err error) {
	text := strings.TrimSpace(f.Text)
	switch p.typ.Kind {
	case schema.KindText, schema.KindASCII:
		if !utf8.ValidString(f.Text) {
			return nil, sheet.ErrEncoding
		} else if f.Quoted || f.Text != "" {
			return value.Parse(p.typ, sheet.Restore(f.Text))
		}
	case schema.KindTinyint, schema.KindSmallint, schema.KindInt, schema.KindBigint, schema.KindCounter, schema.KindVarint:
		text, err = file.Number(text, true)
	case schema.KindFloat, schema.KindDouble, schema.KindDecimal:
		text, err = file.Number(text, false)
	}
	if text == "" { // some programs quote every field, so only text can be empty
		return nil, err
	}
	return p.fromJSON(value.JSON{Kind: '"', Text: text})
}

func (p *cellParser) fromJSON(j value.JSON) ([]byte, error) {
	switch p.typ.Kind {
	case schema.KindTinyint, schema.KindSmallint, schema.KindInt, schema.KindBigint, schema.KindCounter, schema.KindVarint:
		j.Text = strings.TrimSuffix(j.Text, ".0") // Data frames write so a column that has gaps.
	case schema.KindTime:
		if strings.Count(j.Text, ":") == 1 {
			j.Text += ":00"
		}
	case schema.KindDate, schema.KindTimestamp:
		if (j.Kind == '"' || j.Kind == '0') && j.Text != "" {
			return p.moment(j.Text)
		}
	}
	v, err := j.Value(p.typ)
	if err != nil && j.Kind == '"' && !p.typ.IsNative() {
		err = fmt.Errorf("a %s is written as JSON: %w", p.typ, err)
	}
	return v, err
}

func (p *cellParser) moment(text string) ([]byte, error) {
	layouts, isDate := timeLayouts, p.typ.Kind == schema.KindDate
	if isDate {
		layouts = dateLayouts
	}
	t, err := time.ParseInLocation(p.layout, text, time.UTC)
	if err != nil {
		if n, notNumber := strconv.ParseFloat(text, 64); notNumber == nil && (isDate || n > 0 && n < minMillis) {
			return nil, fmt.Errorf("%s could count days or seconds: save it as a date, such as 2026-09-01", text)
		} else if notNumber == nil {
			return value.Parse(p.typ, text)
		}
	}
	for i := 0; err != nil && i < len(layouts); i++ {
		if t, err = time.ParseInLocation(layouts[i], text, time.UTC); err == nil {
			p.layout = layouts[i]
		}
	}
	switch {
	case err == nil && isDate:
		return value.Date(t.Unix() * 1000 / value.MillisPerDay), nil
	case err == nil:
		return value.Bigint(t.UnixMilli()), nil
	}
	// CQL also knows named zones and distant years, but it would take February 31 for the 28th.
	date, _, _ := strings.Cut(strings.Replace(text, "T", " ", 1), " ")
	if _, err := value.Parse(schema.Date, date); err == nil {
		if v, err := value.Parse(p.typ, text); err == nil {
			return v, nil
		}
	}
	return nil, fmt.Errorf("%q is not a %s: write year, month and day, as in 2026-09-01", text, p.typ)
}
