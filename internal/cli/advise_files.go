package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"

	"github.com/anillodb/anillo/internal/cql/draft"
	"github.com/anillodb/anillo/internal/insight/advice"
	"github.com/anillodb/anillo/internal/tools/definitions"
	"github.com/anillodb/anillo/internal/tools/script"
)

var errNothingDefined = errors.New("there is no CREATE statement or DynamoDB table to advise on")

func isStdin(path string) bool { return path == "" || path == "-" }

// adviseOnFiles returns a report with errNothingDefined, since what was refused may say why.
func adviseOnFiles(ctx context.Context, paths []string, parameters map[string]string, stdin io.Reader) (*advice.Report, error) {
	set, err := definitions.Read(slices.DeleteFunc(slices.Clone(paths), isStdin), parameters)
	if err != nil {
		return nil, err
	}
	model, faults := draft.New(), set.Errors
	runner := &script.Runner{Session: draftSession{model}, GoOn: func(err error) bool {
		faults = append(faults, err)
		return true
	}}
	for _, file := range withStdin(set.Scripts, paths) {
		if isStdin(file) {
			err = runner.Run(ctx, script.NewReader(stdin, "-"))
		} else {
			err = runner.RunFile(ctx, file)
		}
		if err != nil {
			return nil, err
		}
	}
	var tables []*advice.ItemTable
	for _, t := range set.Tables {
		if described, err := describeForAdvice(t); err != nil {
			faults = append(faults, t.Errorf("%w", err))
		} else {
			tables = append(tables, described)
		}
	}
	report := model.Advise(tables...)
	for _, note := range set.Notes {
		if note.Warning {
			report.Note("%s: %s", note.Position, note.Text)
		}
	}
	for _, fault := range faults {
		report.Refused = append(report.Refused, mistakeOf(fault))
	}
	if model.Empty() && len(tables) == 0 {
		return report, errNothingDefined
	}
	return report, nil
}

// withStdin gives standard input its place among the scripts: after those of the paths before it.
func withStdin(scripts, paths []string) []string {
	at := slices.IndexFunc(paths, isStdin)
	if at < 0 {
		return scripts
	}
	next := slices.IndexFunc(scripts, func(file string) bool { return slices.Contains(paths[at:], file) })
	if next < 0 {
		next = len(scripts)
	}
	return slices.Insert(scripts, next, "-")
}

var located = regexp.MustCompile(`(?s)^(.*?)(?::(\d+))?: (.*)$`)

// mistakeOf takes apart an error that begins with its file and line.
func mistakeOf(err error) advice.Refusal {
	parts := located.FindStringSubmatch(err.Error())
	if parts == nil {
		return advice.Refusal{Reason: err.Error(), Mistake: true}
	}
	line, _ := strconv.Atoi(cmp.Or(parts[2], "0"))
	return advice.Refusal{File: parts[1], Line: line, Reason: parts[3], Mistake: true}
}

// draftSession gives a draft a script's statements, and passes over the commands that have no bearing on a model.
type draftSession struct{ model *draft.Draft }

func (d draftSession) Execute(_ context.Context, s *script.Statement) error {
	at := draft.Place{File: s.File, Line: s.Line}
	switch {
	case s.Command == "":
		d.model.Add(at, s.Text)
	case s.Command == "CONSISTENCY" && len(s.Args) > 0:
		d.model.Add(at, s.Command+" "+s.Argument())
	}
	return nil
}

func (draftSession) Enter(*script.Statement) func() { return func() {} }
