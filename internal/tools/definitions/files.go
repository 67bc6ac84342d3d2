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
	jsonExtensions = []string{".json", ".jsonl", ".ndjson"}
	yamlExtensions = []string{".yaml", ".yml"}
	// programs says how to get a definition out of a file that would have to be run.
	programs = map[string]string{
		".js": runProgram, ".cjs": runProgram, ".mjs": runProgram, ".ts": runProgram,
		".tf": "apply it to a running node, or give the output of `aws dynamodb describe-table`",
	}
	definitionStart = regexp.MustCompile(`\A\s*[{\[]|(?m)^(AWSTemplateFormatVersion|Resources|KeySchema):`)
)

const runProgram = "give the JSON or YAML that it makes, as `serverless print` and `cdk synth` do"

var errTooLarge = fmt.Errorf("it is larger than %d MiB: load so many items with `anillo import`", maxFileBytes>>20)

// extension is in lower case, and not that of a compression.
func extension(path string) string { return filepath.Ext(datafile.PlainName(strings.ToLower(path))) }

// IsDefinition reports whether a file is for DynamoDB, and not a CQL script.
func IsDefinition(path string) bool {
	switch ext := extension(path); {
	case ext == ".cql":
		return false
	case slices.Contains(jsonExtensions, ext), slices.Contains(yamlExtensions, ext), programs[ext] != "":
		return true
	}
	if !isRegular(path) {
		return false // a pipe can be read only once
	}
	start, _ := readText(path, sampleBytes) // whoever runs the script reports that it cannot be read
	return definitionStart.Match(start)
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
	if remedy := programs[extension(path)]; remedy != "" {
		return nil, fmt.Errorf("%s: it is a program, which is not run: %s", path, remedy)
	}
	text, err := readText(path, maxFileBytes+1)
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		err = failed.Err
	}
	if len(text) > maxFileBytes {
		err = errTooLarge
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return parse(path, text)
}

func parse(path string, text []byte) ([]*tree.Node, error) {
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	start := bytes.TrimSpace(text)
	if !slices.Contains(jsonExtensions, extension(path)) && !bytes.HasPrefix(start, []byte("{")) && !bytes.HasPrefix(start, []byte("[")) {
		return tree.ParseYAML(path, text)
	}
	values, err := tree.ParseJSON(path, text)
	// CloudFormation reads JSON as YAML, and so allows a comma at the end of a list.
	if err != nil && (slices.Contains(yamlExtensions, extension(path)) || bytes.Contains(text, []byte("AWS::"))) {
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
	case IsDefinition(path):
		r.readFile(path)
	default:
		r.Scripts = append(r.Scripts, path)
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
	before := r.found
	known := r.readDocuments(documents, true)
	switch at := (Position{File: path}); {
	case !known && holdsItems(documents):
		r.awaitTable(seed{Position: at, records: documents})
	case !known:
		r.fail(at.Errorf("it is no %s, nor a list of items", formats))
	case before == r.found:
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
