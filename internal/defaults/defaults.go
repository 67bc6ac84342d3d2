// Package defaults holds the settings that the command line shows as its flags'
// defaults and that the root package gives to the zero fields of a Config.
package defaults

import "time"

// The defaults; anillo.Config says what each means.
const (
	Listen         = "127.0.0.1"
	Memory         = 1 << 30
	Superuser      = "admin"
	MaxConnections = 4096
	IdleTimeout    = 30 * time.Minute
	TombstoneWarn  = 1000
	TombstoneFail  = 100_000
)
