package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/anillodb/anillo/internal/cli/kit"
	"github.com/anillodb/anillo/internal/insight/advice"
)

const (
	// So many reasons are printed, each with so many places. JSON has them all.
	maxReasonsShown = 30
	maxPlacesShown  = 10
)

// printRefused gives each reason once, since a dump has the same option on every table.
func printRefused(w io.Writer, refused []advice.Refusal) {
	type cause struct {
		reason  string
		mistake bool
	}
	var order []cause
	byCause := map[cause][]advice.Refusal{}
	for _, mistakes := range []bool{true, false} { // Mistakes come first, so that they are never left off.
		for _, r := range refused {
			if c := (cause{r.Reason, r.Mistake}); r.Mistake == mistakes {
				if byCause[c] == nil {
					order = append(order, c)
				}
				byCause[c] = append(byCause[c], r)
			}
		}
	}
	for _, c := range order[:min(len(order), maxReasonsShown)] {
		printCause(w, byCause[c])
	}
	if more := len(order) - maxReasonsShown; more > 0 {
		fmt.Fprintf(w, "and %d more, which --json lists\n", more)
	}
}

func printCause(w io.Writer, same []advice.Refusal) {
	kind := "unsupported"
	if same[0].Mistake {
		kind = "error"
	}
	fmt.Fprintf(w, "%s: %s: %s\n", kind, same[0].Place(), oneLine(same[0].Reason))
	var others []string
	dependents := same[0].Dependents
	for _, r := range same[1:] {
		others = append(others, r.Place())
		dependents += r.Dependents
	}
	if more := len(others) - maxPlacesShown; more > 0 {
		others = append(others[:maxPlacesShown], fmt.Sprint(more, " more"))
	}
	if others != nil {
		fmt.Fprintf(w, "  Also at %s.\n", strings.Join(others, ", "))
	}
	if dependents > 0 {
		fmt.Fprintf(w, "  For want of it, %s could not be judged.\n", kit.Plural(dependents, "later statement"))
	}
}

func printFindings(w io.Writer, findings []advice.Finding) {
	var lastFix string
	for _, f := range findings {
		if f.Waived != "" {
			fmt.Fprintf(w, "%s: %s, waived: %s\n\n", f.Subject, f.Rule, oneLine(f.Waived))
			continue
		}
		fmt.Fprintf(w, "%s: %s\n  %s\n  Evidence: %s\n", f.Subject, f.Rule, f.Problem, oneLine(f.Evidence))
		if f.Source != "" {
			fmt.Fprintf(w, "  Defined at: %s\n", f.Source)
		}
		if f.Subject+f.Fix == lastFix {
			fmt.Fprintln(w, "  Fix: the one above mends this too.")
		} else {
			fmt.Fprintln(w, "  Fix:")
			for line := range strings.SplitSeq(f.Fix, "\n") {
				fmt.Fprintf(w, "    %s\n", oneLine(line)) // A quoted name may hold a terminal's escape.
			}
			if f.Afterwards != "" {
				fmt.Fprintf(w, "  Then: %s\n", f.Afterwards)
			}
		}
		if f.Waiver != "" {
			fmt.Fprintf(w, "  Or waive it: %s\n", oneLine(f.Waiver))
		}
		fmt.Fprintln(w)
		lastFix = f.Subject + f.Fix
	}
}
