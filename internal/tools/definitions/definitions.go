// Package definitions reads the files in which teams define their DynamoDB tables and seed
// them: CreateTable requests, CloudFormation and SAM templates, serverless.yml, NoSQL Workbench
// models, and files of items. It runs none of their code, and asks AWS nothing.
//
// Invariants:
//   - What decides a table's behaviour, such as its name, keys and indexes, is never guessed: it is resolved, or an error.
//   - Whatever else of a table is left out has a warning. Errors and warnings name their file and line.
package definitions

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

// A Position is a file and a line.
type Position = tree.Position

// A Table is one that a file defines.
type Table struct {
	Position
	Name string
	// LogicalID is the name of its resource, if it is a template's.
	LogicalID string
	// Request is the body of its CreateTable, with the tags.
	Request jsontext.Value
	// Keys has the names of its partition key and any sort key.
	Keys []string
	// TTL is the attribute at which its items expire, or "".
	TTL                                      string
	Tags                                     map[string]string
	PointInTimeRecovery, ContributorInsights bool
	// Items has those of its model and its seed files, in their order. Of two with one key the later counts.
	Items []Item
}

// An Item is one to put in a table.
type Item struct {
	Position
	Value item.Item
}

// A Note tells of something that was left out or filled in.
type Note struct {
	Position
	Text string
	// Warning is false for what is to be expected, such as a table named after its logical id.
	Warning bool
}

// A Set is what some files and folders hold.
type Set struct {
	// Scripts has the paths of the CQL files, in order.
	Scripts []string
	Tables  []*Table
	Notes   []Note
	// Errors has one for each file, table or item that is missing from the set.
	Errors []error
	// Optional is set if each path is a folder with CQL scripts, which must run whatever else lies beside them.
	// Then the Errors are warnings among the Notes, and a table that cannot be loaded should be one too.
	Optional bool
}

// maxErrorsShown keeps a file of bad items from filling the screen.
const maxErrorsShown = 10

// Err returns the set's errors as one, or nil.
func (s *Set) Err() error {
	if more := len(s.Errors) - maxErrorsShown; more > 0 {
		return fmt.Errorf("%w\nand %d more", errors.Join(s.Errors[:maxErrorsShown]...), more)
	}
	return errors.Join(s.Errors...)
}

// Read reads files and folders, and gives the items of each seed file to its table, whichever file defines that.
// It does not open the CQL scripts. Parameters has values for what templates leave open.
//
// It fails only for a path that is missing, or a folder with nothing to read. Other faults are the set's Errors.
func Read(paths []string, parameters map[string]string) (*Set, error) {
	r := newReader(tree.NewParameters(parameters))
	for _, path := range paths {
		if err := r.readPath(path); err != nil {
			return nil, err
		}
	}
	r.assignSeeds()
	if r.scriptFolders == len(paths) {
		r.makeOptional()
	}
	for _, name := range r.given.Unused() {
		r.warn(Position{File: "--init-param " + name}, "no file has a use for this parameter")
	}
	set := r.Set // a copy, so that the seeds' trees can be freed
	return &set, nil
}

// A reader fills a set.
type reader struct {
	Set
	given *tree.Parameters
	// found counts the tables, seeds and errors so far, with those that repeat others.
	found int
	// scriptFolders counts the paths that are folders with CQL scripts.
	scriptFolders int
	// opened has the absolute paths of the files that have been parsed.
	opened map[string]bool
	byName map[string]*Table
	// seeds wait until all tables are known.
	seeds []seed
	// nesting is the number of stacks around the one being read, and stacks that of all nested ones so far.
	nesting, stacks int
}

func newReader(given *tree.Parameters) *reader {
	return &reader{given: given, opened: map[string]bool{}, byName: map[string]*Table{}}
}

func (r *reader) fail(err error) {
	r.found++
	r.Errors = append(r.Errors, err)
}

func (r *reader) makeOptional() {
	for _, err := range r.Errors {
		fault := &tree.Error{Err: err}
		errors.As(err, &fault)
		r.warn(fault.Position, "it is passed over, so that the CQL beside it can run: %v", fault.Err)
	}
	r.Errors = nil
	r.Optional = true
}

func (r *reader) inform(at Position, format string, args ...any) {
	r.Notes = append(r.Notes, Note{Position: at, Text: fmt.Sprintf(format, args...)})
}

func (r *reader) warn(at Position, format string, args ...any) {
	r.Notes = append(r.Notes, Note{Position: at, Text: fmt.Sprintf(format, args...), Warning: true})
}
