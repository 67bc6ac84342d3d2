package advice

import (
	"fmt"
	"slices"
)

// A Report is the findings, by keyspace and table.
type Report struct {
	Findings []Finding `json:"findings"`
	// Notes say what could not be checked, or not be decided.
	Notes []string `json:"notes"`
	// Refused is what files have that could not be judged as it stands.
	Refused []Refusal `json:"refused"`
}

// NewReport returns an empty report, whose lists are empty in JSON rather than null.
func NewReport() *Report {
	return &Report{Findings: []Finding{}, Notes: []string{}, Refused: []Refusal{}}
}

// A Finding is one mistake.
type Finding struct {
	Rule    string `json:"rule"`
	Subject string `json:"subject"` // a keyspace, a table, or TABLE/INDEX
	// Source is the file and line that define a DynamoDB table.
	Source   string `json:"source,omitzero"`
	Problem  string `json:"problem"`
	Evidence string `json:"evidence"`
	Fix      string `json:"fix"` // CQL or an AWS command, with comments for what the application must do
	// Afterwards says what else it takes for the finding to go.
	Afterwards string `json:"afterwards,omitzero"`
	// Waiver is what to write to let it stand.
	Waiver string `json:"waiver,omitzero"`
	// Waived is the reason that has been given for letting it stand.
	Waived string `json:"waived,omitzero"`

	remedy remedy
	doubt  string // why a definition alone cannot tell; it makes the finding a note
	topic  string // tells apart the findings of one rule on one subject
}

// A Refusal is a statement or definition that the server would not take.
type Refusal struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Reason string `json:"reason"`
	// Mistake says that it is wrong, rather than a feature that Anillo lacks.
	Mistake bool `json:"mistake"`
	// Dependents counts the later statements that fail only for want of this one.
	Dependents int `json:"dependents,omitzero"`
}

// Place returns the file and the line.
func (r *Refusal) Place() string {
	if r.Line == 0 {
		return r.File
	}
	return fmt.Sprintf("%s:%d", r.File, r.Line)
}

// Open returns how many findings are not waived.
func (r *Report) Open() (n int) {
	for _, f := range r.Findings {
		if f.Waived == "" {
			n++
		}
	}
	return n
}

// Mistakes returns how many of the refusals are not for a feature that Anillo lacks.
func (r *Report) Mistakes() (n int) {
	for _, refusal := range r.Refused {
		if refusal.Mistake {
			n++
		}
	}
	return n
}

// Note adds a note, unless the report has it already.
func (r *Report) Note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
	}
}

// Waive lets a subject's findings under a rule stand.
func (r *Report) Waive(subject, rule, reason string) {
	matched := false
	for i, f := range r.Findings {
		if f.Subject == subject && f.Rule == rule {
			r.Findings[i].Waived = reason
			matched = true
		}
	}
	if !matched {
		r.Note("%s has no finding of %s to waive.", subject, rule)
	}
}
