package kit

import (
	"fmt"
	"io"
	"text/tabwriter"

	json "github.com/go-json-experiment/json/v1"
)

// PrintJSON writes a report for --json.
func PrintJSON(w io.Writer, report any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}

// Plural returns a count and its noun: "1 table", "2 tables".
func Plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// NewTable returns a writer that lines up tab-separated columns when it is flushed.
func NewTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// Size returns a number of bytes as a [ByteSize] flag would take it: "1.5MiB".
func Size[N int | int64 | uint64 | float64](bytes N) string { return new(ByteSize(bytes)).String() }
