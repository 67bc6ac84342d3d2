package definitions

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/itemfile"
	"github.com/anillodb/anillo/internal/sheet"
	"github.com/anillodb/anillo/internal/tools/datafile"
	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

const (
	// maxFileBytes bounds a file's text. CloudFormation's own limit is 1 MB, so this one is for items.
	maxFileBytes = 32 << 20
	// sampleBytes is how much of a file tells a template from CQL, if its name does not.
	sampleBytes = 8 << 10
)

var (
	// programs says how to get a definition out of a file that would have to be run.
	programs = map[string]string{
		".js": runProgram, ".cjs": runProgram, ".mjs": runProgram, ".ts": runProgram,
		".tf": "apply it to a running node, or give the output of `aws dynamodb describe-table`",
	}
	jsonStart       = regexp.MustCompile(`\A\s*[{\[]`)
	definitionStart = regexp.MustCompile(jsonStart.String() + `|(?m)^(AWSTemplateFormatVersion|Resources|KeySchema|service):`)
	leadingComments = regexp.MustCompile(`\A(\s|(--|//).*|(?s:/\*.*?\*/))*`)
	// cqlStart is the first word of a statement or a shell command, unless it is a key of YAML.
	cqlStart = regexp.MustCompile(`(?i)\A(alter|begin|consistency|copy|create|delete|desc|describe|drop|grant|insert|list|login|revoke|select|source|truncate|update|use)\s+[^\s:=]`)
)

const runProgram = "give the JSON or YAML that it makes, as `serverless print` and `cdk synth` do"

var errTooLarge = fmt.Errorf("it is larger than %d MiB: load so many items with `anillo import`", maxFileBytes>>20)

// extension is in lower case, and not that of a compression.
func extension(path string) string { return filepath.Ext(datafile.PlainName(strings.ToLower(path))) }

func isJSON(path string) bool {
	return slices.Contains([]string{".json", ".jsonl", ".ndjson"}, extension(path))
}
func isYAML(path string) bool { return slices.Contains([]string{".yaml", ".yml"}, extension(path)) }

// isScript tells CQL from a file for DynamoDB. A script may have any name, so its text counts first.
func isScript(path string) bool {
	ext := extension(path)
	if ext == ".cql" {
		return true
	}
	var start []byte
	if isRegular(path) { // a pipe can be read only once
		start, _ = readText(path, sampleBytes) // whoever reads it in earnest reports that
	}
	if beginsWithCQL(start) {
		return true
	}
	return !isJSON(path) && !isYAML(path) && programs[ext] == "" && !definitionStart.Match(start)
}

func beginsWithCQL(text []byte) bool {
	return cqlStart.Match(text[len(leadingComments.Find(text)):])
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// readText returns a file in UTF-8, cut off at a limit.
func readText(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, _, err := itemfile.Decompress(file)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(io.LimitReader(sheet.Text(content), limit))
}

// parseFile returns the documents of a file.
func (r *reader) parseFile(path string) ([]*tree.Node, error) {
	r.opened[absolute(path)] = true
	at := Position{File: path}
	if remedy := programs[extension(path)]; remedy != "" {
		return nil, at.Errorf("it is a program, which is not run: %s", remedy)
	}
	text, err := readText(path, maxFileBytes+1)
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		err = failed.Err
	}
	if len(text) > maxFileBytes {
		err = errTooLarge
	}
	if err != nil {
		return nil, at.Errorf("%w", err)
	}
	return parse(path, text)
}

// parseIncluded is for a file that another names, which must not be a pipe or a device: that might never end.
func (r *reader) parseIncluded(path string) ([]*tree.Node, error) {
	info, err := os.Stat(path)
	switch at := (Position{File: path}); {
	case err != nil:
		return nil, at.Errorf("%w", errors.Unwrap(err))
	case !info.Mode().IsRegular():
		return nil, at.Errorf("it is not a regular file")
	}
	return r.parseFile(path)
}

func parse(path string, text []byte) ([]*tree.Node, error) {
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	if !isJSON(path) && !jsonStart.Match(text) {
		return tree.ParseYAML(path, text)
	}
	values, err := tree.ParseJSON(path, text)
	// CloudFormation reads JSON as YAML, and so allows its comments and bare words.
	if err != nil && (isYAML(path) || bytes.Contains(text, []byte("AWS::"))) {
		if documents, asYAML := tree.ParseYAML(path, text); asYAML == nil {
			return documents, nil
		}
	}
	return values, err
}

func absolute(path string) string {
	full, _ := filepath.Abs(path) // without a working directory the path is as good
	return cmp.Or(full, path)
}

// stem returns a file's name up to its first dot.
func stem(path string) string {
	name, _, _ := strings.Cut(filepath.Base(path), ".")
	return name
}

// beside returns the path that a file means by a name.
func beside(file, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(file), name)
}

func (r *reader) readPath(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return r.readFolder(path)
	case isScript(path):
		r.Scripts = append(r.Scripts, path)
	default:
		r.readFile(path)
	}
	return nil
}

const formats = "CreateTable request, CloudFormation template, serverless.yml or NoSQL Workbench model"

// readFile reads a file that was named, and so must be a definition or hold items.
func (r *reader) readFile(path string) {
	documents, err := r.parseFile(path)
	if err != nil {
		r.fail(err)
		return
	}
	found, notes := r.found, len(r.Notes)
	known := r.readDocuments(documents, true)
	switch at := (Position{File: path}); {
	case len(documents) == 0:
		r.warn(at, "it is empty")
	case !known && holdsItems(documents):
		r.awaitTable(seed{Position: at, records: documents})
	case !known:
		r.fail(at.Errorf("it is no %s, nor a list of items", formats))
	case found == r.found:
		r.explainNoTable(at, notes)
	}
}

// explainNoTable makes errors of a file's warnings, which begin at an index: what was passed over may well be its tables.
func (r *reader) explainNoTable(at Position, from int) {
	notes, found := slices.Clone(r.Notes[from:]), r.found
	r.Notes = r.Notes[:from]
	for _, note := range notes {
		if note.Warning {
			r.fail(note.Errorf("there is no table, and %s", note.Text))
		} else {
			r.Notes = append(r.Notes, note)
		}
	}
	if found == r.found {
		r.warn(at, "it adds no DynamoDB table")
	}
}

// readDocuments reports whether any is in a format that tells its tables.
func (r *reader) readDocuments(documents []*tree.Node, named bool) (known bool) {
	for _, document := range documents {
		if r.readDocument(document, named) {
			known = true
		}
	}
	return known
}

func (r *reader) readDocument(document *tree.Node, named bool) (known bool) {
	switch {
	case document.Get("DataModel").Is(tree.List):
		r.readModel(document)
	case document.Get("provider") != nil && document.Get("service") != nil, document.Get("resources", "Resources") != nil:
		r.readService(document)
	case isTemplate(document):
		r.readTemplateFile(document)
	default:
		return r.readRequests(document) || r.readWrites(document, named)
	}
	return true
}
