// Command anillo runs a database node, and is the client that manages one.
package main

import (
	"os"
	_ "time/tzdata" // CQL timestamps may name a zone, and neither Windows nor the image has the database

	"github.com/anillodb/anillo/internal/cli"
)

func main() { os.Exit(cli.Main()) }
