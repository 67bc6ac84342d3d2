// Package defaults holds the settings that the command line shows as its flags'
// defaults and that the root package gives to the zero fields of a Config, and
// the layout of a data folder.
package defaults

import "time"

// The defaults; anillo.Config says what each means.
const (
	Listen         = "127.0.0.1"
	Memory         = 1 << 30
	Superuser      = "admin"
	MaxConnections = 4096
	IdleTimeout    = 30 * time.Minute
	SlowQuery      = 500 * time.Millisecond
	TombstoneWarn  = 1000
	TombstoneFail  = 100_000
	DynamoDrain    = 2 * time.Second // of the command alone
)

// The names in a data folder, which a node opens and a restore writes.
const (
	LockFile    = "lock"
	MetadataDir = "metadata"
	StorageDir  = "storage"
	BackupsDir  = "backups" // those of the DynamoDB API, on a node with no repository
	ScratchDir  = "scratch"
)

// MinMemory is the least that a node runs in.
const MinMemory = 16 << 20
