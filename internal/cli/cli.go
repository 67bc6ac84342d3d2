// Package cli is the anillo command: a file for each subcommand. All but serve,
// demo and test-node are clients of a running node.
//
// Results go to standard output and everything else to standard error. A
// failure is one line that names the cause and, where there is one, the next step.
package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/buildinfo"
	"github.com/anillodb/anillo/internal/cli/kit"
)

// Main runs the command line in os.Args and returns the exit status. Under the name cqlsh, the command line is cqlsh's.
func Main() int {
	if isCqlsh(os.Args[0]) {
		return kit.Main(newCqlsh())
	}
	return kit.Main(newRoot())
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "anillo",
		Short: "A wide-column database that speaks CQL and the DynamoDB API",
		Long: `Anillo is a wide-column database that speaks CQL and the DynamoDB API.

Every flag can also be set in the environment: --cql-port is ANILLO_CQL_PORT.`,
		Example: `  anillo serve
  anillo shell -e "SELECT release_version FROM system.local"`,
		Version: buildinfo.Version(),
	}
	root.AddCommand(
		newServe(),
		newDemo(),
		newTestNode(),
		newShell(),
		newImport(),
		newExport(),
		newCopy(),
		newCompare(),
		newStatus(),
		newHealth(),
		newEndpoints(),
		newDecommission(),
		newRemoveNode(),
		newRecover(),
		newHome(),
		newFlush(),
		newCompact(),
		newKey(),
		newRepair(),
		newTableStats(),
		newHot(),
		newCapacity(),
		newAdvise(),
		newVerify(),
		newScrub(),
		newSSTable(),
		newBackup(),
		newVersion(),
	)
	return root
}
