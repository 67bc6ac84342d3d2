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
	// A file in a folder is parsed only if it has one of these, or the name of a table.
	markers = []string{"AWS::DynamoDB::", "AWS::Serverless::SimpleTable", "KeySchema", "KeyAttributes", `"PutRequest"`, `"TableName"`}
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
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false // a pipe can be read only once
	}
	start, _ := readText(path, sampleBytes) // whoever runs the script reports that it cannot be read
	return definitionStart.Match(start)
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
	r.seen[absolute(path)] = true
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
	if start := bytes.TrimSpace(text); !bytes.HasPrefix(start, []byte("{")) && !bytes.HasPrefix(start, []byte("[")) {
		return tree.ParseYAML(path, text)
	}
	values, err := tree.ParseJSON(path, text)
	// CloudFormation reads JSON as YAML, and so allows a comma at the end of a list.
	if err != nil && (slices.Contains(yamlExtensions, extension(path)) || bytes.Contains(text, []byte(`"AWS::`))) {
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
		r.readFile(path, true)
	default:
		r.Scripts = append(r.Scripts, path)
	}
	return nil
}

// readFolder passes over the files that have nothing to do with a database.
func (r *reader) readFolder(folder string) error {
	paths, err := listFolder(folder)
	if err != nil {
		return err
	}
	useful := false
	var others []string
	for _, path := range paths {
		switch ext := extension(path); {
		case strings.HasSuffix(path, ".cql"):
			r.Scripts = append(r.Scripts, path)
			useful = true
		case strings.HasPrefix(filepath.Base(path), "."):
		case isServerless(path): // first, since the files that it includes make no sense alone
			others = slices.Insert(others, 0, path)
		case slices.Contains(jsonExtensions, ext), slices.Contains(yamlExtensions, ext), ext == ".template":
			others = append(others, path)
		}
	}
	before := len(r.Tables) + len(r.seeds) + len(r.Errors)
	for _, path := range others {
		r.readIfRelevant(path)
	}
	if !useful && before == len(r.Tables)+len(r.seeds)+len(r.Errors) && !slices.ContainsFunc(others, func(p string) bool { return r.seen[absolute(p)] }) {
		return fmt.Errorf("%s holds no *.cql file, and no DynamoDB table or items in JSON or YAML", folder)
	}
	return nil
}

// listFolder returns a folder's entries in order of name. Of what `cdk synth` wrote it returns the templates, with those of its stages.
func listFolder(folder string) (paths []string, err error) {
	entries, err := os.ReadDir(folder)
	isAssembly := slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == "cdk.out" && !e.IsDir() })
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		switch {
		case !isAssembly, strings.HasSuffix(path, ".template.json"), strings.HasSuffix(path, ".cql"):
			paths = append(paths, path)
		case entry.IsDir() && strings.HasPrefix(entry.Name(), "assembly-"):
			stage, err := listFolder(path)
			if err != nil {
				return nil, err
			}
			paths = append(paths, stage...)
		}
	}
	return paths, err
}

func isServerless(path string) bool {
	return slices.Contains([]string{"serverless.yml", "serverless.yaml", "serverless.json"}, filepath.Base(path))
}

func (r *reader) readIfRelevant(path string) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || r.seen[absolute(path)] {
		return
	}
	text, _ := readText(path, maxFileBytes) // a file that cannot be read has no marker
	marked := slices.ContainsFunc(markers, func(marker string) bool { return bytes.Contains(text, []byte(marker)) })
	if (marked || isServerless(path)) && r.readFile(path, false) {
		return
	}
	if slices.Contains(jsonExtensions, extension(path)) {
		listed := bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) || bytes.Contains(text, []byte(`"S"`))
		r.seeds = append(r.seeds, seed{Position: Position{File: path}, inFolder: true, likely: listed})
	}
}

// readFile reports whether the file is in a known format. One that was named must be, or hold items.
func (r *reader) readFile(path string, named bool) (known bool) {
	documents, err := r.parseFile(path)
	if err != nil {
		r.fail(err)
		return true
	}
	before := len(r.Tables) + len(r.seeds) + len(r.Errors)
	for _, document := range documents {
		if r.readDocument(document, named) {
			known = true
		}
	}
	switch at := (Position{File: path}); {
	case !named:
	case !known && holdsItems(documents):
		r.seeds = append(r.seeds, seed{Position: at, records: documents})
	case !known:
		r.fail(at.Errorf("it is no CreateTable request, CloudFormation template, serverless.yml, NoSQL Workbench model or list of items"))
	case before == len(r.Tables)+len(r.seeds)+len(r.Errors):
		r.warn(at, "it adds no DynamoDB table")
	}
	return known
}

func (r *reader) readDocument(document *tree.Node, named bool) (known bool) {
	switch {
	case document.Get("DataModel").Is(tree.List):
		r.readModel(document)
	case document.Get("provider") != nil && document.Get("service") != nil, isServerless(document.File):
		r.readService(document)
	case isTemplate(document):
		r.readTemplateFile(document)
	default:
		return r.readRequests(document) || r.readWrites(document, named)
	}
	return true
}
