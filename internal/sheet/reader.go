// Package sheet reads CSV as people and spreadsheets save it, and writes CSV
// that a spreadsheet shows as it is.
package sheet

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// The header must lie within this many lines and bytes of the start.
	maxTitleLines = 20
	maxTitleBytes = 256 << 10
	// maxRecordBytes keeps a quote that is never closed from filling memory.
	maxRecordBytes = 64 << 20

	separators = ",;\t|"
)

// ErrEncoding is for text that is not valid, most often because it is in a Windows code page.
var ErrEncoding = errors.New("the text is not UTF-8: save the file again as CSV UTF-8")

// Text returns what a file says, as UTF-8 without a byte-order mark.
func Text(file io.Reader) io.Reader {
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop))
}

// Fold reduces a heading to what is left once case, spaces and hyphens do not matter.
func Fold(heading string) string {
	return strings.ToLower(strings.Join(strings.Fields(strings.ReplaceAll(heading, "-", " ")), "_"))
}

// A Reader reads the records under a header.
type Reader struct {
	// Header is the headings, trimmed, and RawHeader their line as it was written.
	Header    []string
	RawHeader []byte

	csv    *csv.Reader
	raw    recorder
	titles int // lines before the header
}

// A recorder keeps what the CSV reader has been given and not yet returned.
type recorder struct {
	from   io.Reader
	kept   bytes.Buffer
	offset int64
	line   int // of the first byte kept, counting from 0
	// macintosh says that lines end with a bare carriage return, as Excel can still save them.
	macintosh bool
}

var errLongRecord = fmt.Errorf("a record is longer than %d MiB: is a quote left open?", maxRecordBytes>>20)

func (r *recorder) Read(p []byte) (int, error) {
	if r.kept.Len() > maxRecordBytes {
		return 0, errLongRecord
	}
	n, err := r.from.Read(p)
	if r.macintosh {
		copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	}
	r.kept.Write(p[:n])
	return n, err
}

// Open finds the header: the line, and the separator, that give the most of these columns.
func Open(file io.Reader, columns []string) (*Reader, error) {
	text := bufio.NewReaderSize(Text(file), maxTitleBytes)
	start, err := text.Peek(maxTitleBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	r := &Reader{raw: recorder{from: text}}
	if end := bytes.IndexAny(start, "\r\n"); end >= 0 && !bytes.HasPrefix(bytes.TrimLeft(start[end:], "\r"), []byte("\n")) {
		start, r.raw.macintosh = bytes.ReplaceAll(start, []byte("\r"), []byte("\n")), true
	}
	r.csv = csv.NewReader(&r.raw)
	r.csv.FieldsPerRecord, r.csv.ReuseRecord = -1, true
	best, skip, offset := 0, 0, 0
	lines := bytes.SplitAfterN(start, []byte("\n"), maxTitleLines+1)
	for number, line := range lines[:min(len(lines), maxTitleLines)] {
		for _, separator := range separators {
			if n := matches(string(line), separator, columns); n > best {
				best, skip, r.titles, r.csv.Comma = n, offset, number, separator
			}
		}
		offset += len(line)
	}
	if best == 0 {
		return nil, fmt.Errorf("no header: none of the first %d lines names any of the columns %s", maxTitleLines, strings.Join(columns, ", "))
	}
	// A space after each separator of the header is the writer's habit, and no part of a value.
	line, separator := string(lines[r.titles]), string(r.csv.Comma)
	r.csv.TrimLeadingSpace = separator != "\t" && strings.Contains(line, separator) && strings.Count(line, separator) == strings.Count(line, separator+" ")
	_, _ = text.Discard(skip) // these bytes are in the buffer
	header, err := r.Next()
	for _, f := range header.Fields {
		r.Header = append(r.Header, strings.TrimSpace(f.Text))
	}
	for len(r.Header) > 0 && r.Header[len(r.Header)-1] == "" {
		r.Header = r.Header[:len(r.Header)-1]
	}
	r.RawHeader = header.Raw
	return r, errors.Join(err, header.Err)
}

func matches(line string, separator rune, columns []string) (n int) {
	for heading := range strings.SplitSeq(line, string(separator)) {
		folded := Fold(strings.Trim(heading, "\" \r\n"))
		if slices.ContainsFunc(columns, func(column string) bool { return Fold(column) == folded }) {
			n++
		}
	}
	return n
}

// A Field is one cell. An empty one that was not quoted is absent, not empty text.
type Field struct {
	Text   string
	Quoted bool
}

// A Record is one row of a file.
type Record struct {
	Line   int
	Raw    []byte
	Fields []Field // one for each heading
	Err    error   // why the row cannot be used; reading may go on
}

// Next returns the next record that has anything in it, or io.EOF.
func (r *Reader) Next() (Record, error) {
	for {
		texts, err := r.csv.Read()
		span, firstLine := r.raw.kept.Next(int(r.csv.InputOffset()-r.raw.offset)), r.raw.line
		r.raw.offset, r.raw.line = r.csv.InputOffset(), firstLine+bytes.Count(span, []byte("\n"))
		record := Record{Raw: bytes.Clone(bytes.TrimLeft(span, "\r\n"))}
		firstLine += bytes.Count(span[:len(span)-len(record.Raw)], []byte("\n"))
		record.Line = r.titles + firstLine + 1
		if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
			record.Err = malformed.Err
			return record, nil
		} else if err != nil {
			return record, err
		}
		record.Fields = r.fields(texts, record.Raw, firstLine+1)
		if slices.ContainsFunc(record.Fields, func(f Field) bool { return strings.TrimSpace(f.Text) != "" }) {
			record.fit(len(r.Header))
			return record, nil
		}
	}
}

// fields recovers from the raw record what encoding/csv does not keep: which
// fields were quoted, and the carriage returns within them.
func (r *Reader) fields(texts []string, raw []byte, line int) []Field {
	fields := make([]Field, len(texts))
	for i, text := range texts {
		at, column := r.csv.FieldPos(i)
		for ; line < at; line++ {
			_, raw, _ = bytes.Cut(raw, []byte("\n"))
		}
		rest, quoted := bytes.CutPrefix(raw[min(column-1, len(raw)):], []byte(`"`))
		if quoted && strings.Contains(text, "\n") {
			text = unquote(rest)
		}
		fields[i] = Field{Text: text, Quoted: quoted}
	}
	return fields
}

func unquote(rest []byte) string {
	var text []byte
	for {
		part, after, _ := bytes.Cut(rest, []byte(`"`))
		var doubled bool
		if rest, doubled = bytes.CutPrefix(after, []byte(`"`)); !doubled {
			return string(append(text, part...))
		}
		text = append(append(text, part...), '"')
	}
}

// fit gives the record a field for each heading, if that loses nothing.
func (r *Record) fit(headings int) {
	switch {
	case headings == 0: // the header itself
	case len(r.Fields) > headings && slices.ContainsFunc(r.Fields[headings:], func(f Field) bool { return strings.TrimSpace(f.Text) != "" }):
		r.Err = fmt.Errorf("it has %d fields, but the header has %d", len(r.Fields), headings)
	default:
		r.Fields = append(r.Fields, make([]Field, max(0, headings-len(r.Fields)))...)[:headings]
	}
}
