package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/cli/kit"
)

func newVerify() *cobra.Command {
	return tablesCommand("/api/verify", printVerified, &cobra.Command{
		Use:   "verify [KEYSPACE [TABLE]]",
		Short: "Check every checksum of a node's SSTables",
		Long:  "Check every checksum of a node's SSTables. It changes nothing, and fails if it finds damage.",
		Example: `  anillo verify
  anillo verify shop orders --json`,
	}, func(report admin.Inspection) error {
		if len(report.Damaged) == 0 {
			return nil
		}
		return fmt.Errorf("found %s; 'anillo scrub' saves what is readable", kit.Plural(len(report.Damaged), "damaged SSTable"))
	})
}

func newScrub() *cobra.Command {
	return tablesCommand("/api/scrub", printScrubbed, &cobra.Command{
		Use:   "scrub [KEYSPACE [TABLE]]",
		Short: "Replace damaged SSTables with what can be read of them",
		Long: `Replace a node's damaged SSTables with what can be read of them, and report what is lost.
The originals move to storage/damaged in the data folder. Sound files are left alone.`,
		Example: `  anillo scrub shop orders`,
	}, func(admin.Inspection) error { return nil })
}

func printDamage(w io.Writer, f admin.DamagedFile) {
	fmt.Fprintf(w, "%s, of %s, is damaged:\n", f.Path, f.Table)
	for _, d := range f.Damage {
		fmt.Fprintf(w, "  %s from byte %d: %s\n", kit.Size(d.Length), d.Offset, d.Cause)
	}
}

func printVerified(w io.Writer, report admin.Inspection) {
	for _, f := range report.Damaged {
		printDamage(w, f)
	}
	fmt.Fprintf(w, "Verified %s (%s): %d damaged.\n", kit.Plural(report.Files, "SSTable"), kit.Size(report.Bytes), len(report.Damaged))
}

func printScrubbed(w io.Writer, report admin.Inspection) {
	for _, f := range report.Damaged {
		printDamage(w, f)
		fmt.Fprintf(w, "  saved %s in %s\n", kit.Plural(int(f.SavedRows), "row"), kit.Plural(int(f.SavedPartitions), "partition"))
		for _, loss := range f.Lost {
			fmt.Fprintf(w, "  lost rows with tokens from %d to %d\n", loss.FromToken, loss.ToToken)
		}
		if f.Rebuilt {
			fmt.Fprintln(w, "  the index is being built again from its table")
		}
		if f.KeptAt != "" {
			fmt.Fprintln(w, "  the original is now", f.KeptAt)
		}
	}
	fmt.Fprintf(w, "Scrubbed %s (%s): %d replaced.\n", kit.Plural(report.Files, "SSTable"), kit.Size(report.Bytes), len(report.Damaged))
	if slices.ContainsFunc(report.Damaged, func(f admin.DamagedFile) bool { return len(f.Lost) > 0 }) {
		fmt.Fprintln(w, "The node copies those keys from the other replicas by itself, and 'anillo status' shows until when.\n"+
			"Where it had the only copy, lost deletions can bring old data back: restore from a backup.")
	}
}
