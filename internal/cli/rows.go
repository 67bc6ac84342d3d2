package cli

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/mattn/go-runewidth"

	"github.com/anillodb/anillo/internal/cli/kit"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/tools/client"
)

// tablePrinter prints the pages of one result as a table. Columns only widen, so
// that no page need be held back.
type tablePrinter struct {
	out    io.Writer
	widths []int
	rows   int
}

func (p *tablePrinter) print(page *client.Result) error {
	first := p.widths == nil
	var lines [][]string
	if first {
		p.widths = make([]int, len(page.Columns))
		lines = append(lines, make([]string, len(page.Columns)))
		for i, c := range page.Columns {
			lines[0][i] = printable(c.Name)
		}
	}
	for _, row := range page.Rows {
		cells := make([]string, len(row))
		for i, v := range row {
			cells[i] = printable(formatValue(page.Columns[i].Type, v))
		}
		lines = append(lines, cells)
	}
	for _, cells := range lines {
		for i, cell := range cells {
			p.widths[i] = max(p.widths[i], runewidth.StringWidth(cell))
		}
	}

	var text bytes.Buffer
	for i, cells := range lines {
		p.writeLine(&text, cells)
		if first && i == 0 {
			p.writeRule(&text)
		}
	}
	if p.rows += len(page.Rows); page.PagingState == nil {
		fmt.Fprintf(&text, "\n(%s)\n", kit.Plural(p.rows, "row"))
	}
	_, err := text.WriteTo(p.out)
	return err
}

func (p *tablePrinter) writeLine(text *bytes.Buffer, cells []string) {
	for i := range len(cells) - 1 {
		fmt.Fprintf(text, " %s |", runewidth.FillRight(cells[i], p.widths[i]))
	}
	fmt.Fprintf(text, " %s\n", cells[len(cells)-1])
}

func (p *tablePrinter) writeRule(text *bytes.Buffer) {
	rules := make([]string, len(p.widths))
	for i, width := range p.widths {
		rules[i] = strings.Repeat("-", width+2)
	}
	fmt.Fprintln(text, strings.Join(rules, "+"))
}

// formatValue shows a native value bare, and any other as its CQL literal.
func formatValue(t *schema.Type, v []byte) string {
	switch {
	case v == nil:
		return "null"
	case t.IsNative() && t.Kind != schema.KindBlob:
		return value.Text(t, v)
	default:
		return value.Literal(t, v)
	}
}

// printable escapes control characters, with which stored text could break the
// table or command the terminal.
func printable(s string) string {
	if !strings.ContainsFunc(s, unicode.IsControl) {
		return s
	}
	quoted := strconv.Quote(s)
	return quoted[1 : len(quoted)-1]
}

// printDescription prints the answer to DESCRIBE: as a script that recreates the
// schema if it holds statements, and as a table otherwise.
func (p *tablePrinter) printDescription(page *client.Result) error {
	i := slices.IndexFunc(page.Columns, func(c protocol.Column) bool { return c.Name == "create_statement" })
	if i < 0 {
		return p.print(page)
	}
	for _, row := range page.Rows {
		if _, err := fmt.Fprintf(p.out, "%s\n\n", row[i]); err != nil {
			return err
		}
	}
	return nil
}
