package cli

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/tools/client"
	"github.com/anillodb/anillo/internal/tools/script"
)

// cqlshOutput lays results out as cqlsh does, for the scripts that cut its output up.
type cqlshOutput struct {
	cqlOutput
	session *script.CQL
}

func (o cqlshOutput) Rows(s *script.Statement) (int, func(*client.Result) (bool, error)) {
	if o.sh.format != "" || o.sh.expanded && !s.IsDescribe() {
		return o.cqlOutput.Rows(s)
	}
	p := &cqlshPrinter{out: o.sh.results(), inKeyspace: o.session.Keyspace != ""}
	lay := p.layTable
	if s.IsDescribe() {
		lay = p.layDescription
	}
	return o.sh.pageSize(), func(page *client.Result) (bool, error) {
		lay(page)
		_, err := p.text.WriteTo(p.out)
		return err == nil && page.PagingState != nil && o.sh.wantsMore(), err
	}
}

// A cqlshPrinter lays out the pages of one result.
type cqlshPrinter struct {
	out        io.Writer
	inKeyspace bool
	text       bytes.Buffer
	rows       int
	heading    string // the keyspace whose names are being listed
}

// layTable gives each page its own header.
func (p *cqlshPrinter) layTable(page *client.Result) {
	names, widths := make([]string, len(page.Columns)), make([]int, len(page.Columns))
	for i, c := range page.Columns {
		names[i] = printable(c.Name)
		widths[i] = runewidth.StringWidth(names[i])
	}
	rows := make([][]string, len(page.Rows))
	for r, row := range page.Rows {
		rows[r] = make([]string, len(row))
		for i, v := range row {
			rows[r][i] = printable(cqlshValue(page.Columns[i].Type, v))
			widths[i] = max(widths[i], runewidth.StringWidth(rows[r][i]))
		}
	}
	last := page.PagingState == nil
	if len(rows) > 0 || last && p.rows == 0 {
		p.text.WriteByte('\n')
		p.layLine(names, widths, runewidth.FillRight)
		(&tablePrinter{widths: widths}).writeRule(&p.text)
	}
	for _, cells := range rows {
		p.layLine(cells, widths, runewidth.FillLeft)
	}
	p.rows += len(rows)
	switch {
	case !last, len(names) > 0 && names[0] == "[applied]":
	case p.rows == 0:
		p.text.WriteString("\n\n(0 rows)\n")
	default:
		fmt.Fprintf(&p.text, "\n(%d rows)\n", p.rows)
	}
}

func (p *cqlshPrinter) layLine(cells []string, widths []int, pad func(string, int) string) {
	for i, cell := range cells {
		cells[i] = pad(cell, widths[i])
	}
	fmt.Fprintln(&p.text, strings.TrimRight(" "+strings.Join(cells, " | "), " "))
}

func cqlshValue(t *schema.Type, v []byte) string {
	switch {
	case len(v) == 0:
	case t.Kind == schema.KindBoolean && v[0] != 0:
		return "True"
	case t.Kind == schema.KindBoolean:
		return "False"
	case t.Kind == schema.KindTimestamp:
		return time.UnixMilli(schema.Int64(v)).UTC().Format("2006-01-02 15:04:05.000000-0700")
	}
	return formatValue(t, v)
}

// layDescription tells DESCRIBE's three kinds of answer apart by their columns.
func (p *cqlshPrinter) layDescription(page *client.Result) {
	for _, row := range page.Rows {
		switch {
		case page.Columns[0].Name == "cluster":
			p.layCluster(page, row)
		case len(row) > 3:
			fmt.Fprintf(&p.text, "\n%s\n", row[3])
		default:
			p.layName(printable(string(row[0])), string(row[1]), printable(string(row[2])))
		}
		p.rows++
	}
	if page.PagingState == nil && len(page.Columns) > 0 && page.Columns[len(page.Columns)-1].Name != "create_statement" {
		p.text.WriteByte('\n')
	}
}

// layName gives a name a line of its own, where cqlsh fills the terminal's width.
func (p *cqlshPrinter) layName(keyspace, kind, name string) {
	switch {
	case kind != "keyspace" && !p.inKeyspace && keyspace != p.heading:
		p.heading = keyspace
		title := "Keyspace " + keyspace
		fmt.Fprintf(&p.text, "\n%s\n%s\n", title, strings.Repeat("-", len(title)))
	case p.rows == 0:
		p.text.WriteByte('\n')
	}
	fmt.Fprintln(&p.text, name)
}

func (p *cqlshPrinter) layCluster(page *client.Result, row [][]byte) {
	p.text.WriteByte('\n')
	for i, label := range []string{"Cluster", "Partitioner", "Snitch"}[:min(len(row), 3)] {
		fmt.Fprintf(&p.text, "%s: %s\n", label, printable(string(row[i])))
	}
	if len(row) <= 3 {
		return
	}
	p.text.WriteString("\nRange ownership:\n")
	for part := page.Columns[3].Type.Parts(row[3]); part.Next(); {
		if part.Index%2 == 0 {
			fmt.Fprintf(&p.text, "%40s", printable(string(part.Value)))
		} else {
			fmt.Fprintf(&p.text, "  %s\n", printable(strings.ReplaceAll(value.Literal(part.Type, part.Value), "'", "")))
		}
	}
}
