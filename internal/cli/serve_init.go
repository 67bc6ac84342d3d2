package cli

import (
	"github.com/spf13/pflag"

	"github.com/anillodb/anillo"
)

func addInitFlags(flags *pflag.FlagSet, config *anillo.Config) {
	flags.StringVar(&config.Init, "init", "", "on first start, run the CQL file, or folder of *.cql files, at `PATH`")
	flags.StringVar(&config.InitKeyspace, "init-keyspace", "", "run --init in the keyspace `NAME`, and create that unless the scripts do")
	flags.BoolVar(&config.InitKeepGoing, "init-keep-going", false, "log a statement of --init that fails, and go on with the next, as cqlsh does")
}
