// Command anillo runs a database node, and is the client that manages one.
package main

import (
	"os"

	"github.com/anillodb/anillo/internal/cli"
)

func main() { os.Exit(cli.Main()) }
