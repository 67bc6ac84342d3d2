package cli

import (
	"errors"
	"strings"

	"github.com/spf13/pflag"

	"github.com/anillodb/anillo"
)

func addInitFlags(flags *pflag.FlagSet, config *anillo.Config) {
	flags.Func("init", "on first start, load `PATH`: CQL, DynamoDB definitions or items, or a folder of them; may be repeated", func(path string) error {
		if config.Init == "" {
			config.Init = path
		} else {
			config.InitPaths = append(config.InitPaths, path)
		}
		return nil
	})
	addInitParameters(flags, &config.InitParameters)
	flags.StringVar(&config.InitKeyspace, "init-keyspace", "", "run --init in the keyspace `NAME`, and create that unless the scripts do")
	flags.BoolVar(&config.InitKeepGoing, "init-keep-going", false, "log a statement, table or item of --init that fails, and go on with the next")
}

func addInitParameters(flags *pflag.FlagSet, parameters *map[string]string) {
	flags.Func("init-param", "give a parameter or variable of DynamoDB definitions a value, as `NAME=VALUE`; may be repeated", func(setting string) error {
		name, value, ok := strings.Cut(setting, "=")
		if !ok || name == "" {
			return errors.New("it must be NAME=VALUE, such as Stage=test")
		}
		if *parameters == nil {
			*parameters = map[string]string{}
		}
		(*parameters)[name] = value
		return nil
	})
}
