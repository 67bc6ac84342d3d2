package definitions

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

// A folder's files are told by their text, so that one which is about something else is not even parsed.
var (
	// A file with one of these is meant for DynamoDB: it is an error if it cannot be parsed.
	tableMarkers = []string{"AWS::DynamoDB::", "AWS::Serverless::SimpleTable", "KeySchema", "KeyAttributes", `"PutRequest"`, "PutRequest:"}
	// A file with one of these may include others, which make no sense without it.
	parentMarkers = []string{"AWS::CloudFormation::Stack", "AWS::Serverless::Application", "${file(", "rawsources", "serverless-dynamodb"}
	// yamlList is the start of a list of items, or of a scan's reply.
	yamlList = regexp.MustCompile(`\A(\s|#.*\n|---)*(-\s|\[)|(?m)^Items:`)
)

// A candidate is a file in a folder that may be a definition or hold items.
type candidate struct {
	path string
	// certain and parent say which markers it has, writes that it may name the table of its items, and listed that it looks like items.
	certain, parent, writes, listed bool
}

// readFolder passes over the files that have nothing to do with a database.
func (r *reader) readFolder(folder string) error {
	paths, err := listFolder(folder)
	if err != nil {
		return err
	}
	scripts, found := len(r.Scripts), r.found
	var candidates []candidate
	for _, path := range paths {
		if strings.HasSuffix(path, ".cql") {
			r.Scripts = append(r.Scripts, path)
		} else if c, ok := examine(path); ok {
			candidates = append(candidates, c)
		}
	}
	included := r.includedBy(candidates)
	for _, c := range candidates {
		if !included[absolute(c.path)] {
			r.readCandidate(c)
		}
	}
	if len(r.Scripts) > scripts {
		r.scriptFolders++
	} else if r.found == found {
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

func examine(path string) (c candidate, ok bool) {
	readable := isJSON(path) || isYAML(path) || extension(path) == ".template"
	if !readable || strings.HasPrefix(filepath.Base(path), ".") || !isRegular(path) {
		return c, false
	}
	text, _ := readText(path, maxFileBytes) // a file that cannot be read has no marker
	has := func(markers ...string) bool {
		return slices.ContainsFunc(markers, func(marker string) bool { return bytes.Contains(text, []byte(marker)) })
	}
	c = candidate{path: path, certain: has(tableMarkers...), parent: has(parentMarkers...)}
	c.writes = has("TableName") && has(`"Item"`, "Item:")
	if isJSON(path) {
		c.listed = bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) || has(`"S"`, `"N"`)
	} else {
		c.listed = yamlList.Match(text)
	}
	return c, true
}

func definesTable(path string) bool {
	c, _ := examine(path)
	return c.certain
}

// includedBy returns the absolute paths of the files that the candidates read, by reading them on trial.
func (r *reader) includedBy(candidates []candidate) map[string]bool {
	included := map[string]bool{}
	for _, c := range candidates {
		if !c.parent {
			continue
		}
		trial := newReader(r.given)
		documents, _ := trial.parseFile(c.path) // reported when it is read in earnest
		trial.readDocuments(documents, false)
		delete(trial.opened, absolute(c.path))
		maps.Copy(included, trial.opened)
	}
	return included
}

func (r *reader) readCandidate(c candidate) {
	if c.certain || c.parent || c.writes {
		documents, err := r.parseFile(c.path)
		if err != nil && c.certain {
			r.fail(err)
			return
		}
		if r.readDocuments(documents, false) {
			return
		}
	}
	if isJSON(c.path) || c.listed {
		r.awaitTable(seed{Position: tree.Position{File: c.path}, inFolder: true, likely: c.listed})
	}
}
