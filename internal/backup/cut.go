// Package backup says what a backup of a cluster holds, and takes one.
//
// One process drives a backup and alone has the passphrase: the command line, or a node with a
// schedule. It sends each [Request] to one node, which passes on those for its peers. So a
// repository need be in reach of nothing else.
//
// The packages below it have a job each:
//   - repo is the encrypted repository, in a folder or in s3.
//   - node answers the requests, and archives the commit logs.
//   - archive is the format of the archived logs, and their audit.
//   - restore brings back a backup, or a later time; plan is what a front door tells it.
//   - schedule takes, drills and prunes backups unasked.
package backup

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// Engine marks the backups that this package makes.
const Engine = "anillo"

// JobRecord is the kind of the metadata's records of backups and restores that are under way.
// They are of no use to a restored cluster.
const JobRecord = "backup-job"

// ErrMoving refuses a backup while the ring changes.
var ErrMoving = errors.New("data is moving between nodes: back up when 'anillo status' shows that it has settled")

// A Cut is a cluster at one moment: a snapshot on each live node, and the metadata.
// It is what a backup stores besides the files.
type Cut struct {
	// Started is before every snapshot, and Time after.
	Started   time.Time       `json:"started"`
	Time      time.Time       `json:"time"`
	State     []byte          `json:"state"`
	Snapshots []*NodeSnapshot `json:"shares"`
	// Only, if set, lists the tables that a backup is confined to.
	Only []row.TableID `json:"only,omitzero"`
}

// A NodeSnapshot is one node's part of a cut.
type NodeSnapshot struct {
	Node     ring.NodeID      `json:"node"`
	Session  string           `json:"session,omitzero"`
	Position storage.Position `json:"position"`
	Tables   []*TableFiles    `json:"tables"`
}

// TableFiles is what one node had of a table.
type TableFiles struct {
	ID    row.TableID `json:"id"`
	Files []File      `json:"files"`
	// Rows counts what is alive in the files at the cut's time.
	Rows int64 `json:"rows"`
}

// A File is an SSTable.
type File struct {
	Name    string `json:"name"`
	Size    int64  `json:"size"`
	Level   int    `json:"level"`
	Version string `json:"version"`
}

// ReadCut returns the cut of a backup, and its metadata.
func ReadCut(b *repo.Reader) (*Cut, *metadata.State, error) {
	c := new(Cut)
	if err := b.Contents(c); err != nil {
		return nil, nil, err
	}
	state, err := metadata.DecodeState(c.State)
	return c, state, err
}

// Includes reports whether the backup is to have a table's data. It knows the schema of all.
func (c *Cut) Includes(table row.TableID) bool {
	return c.Only == nil || slices.Contains(c.Only, table)
}

// HiddenPrefix begins the name of a table that is being restored, which is
// restoring/NODE/SESSION/N. No user's table can have such a name.
const HiddenPrefix = "restoring/"

// Hidden reports whether a table is being restored.
func Hidden(t *schema.Table) bool { return strings.HasPrefix(t.Name, HiddenPrefix) }

// worthKeeping reports whether a table's data belongs in a backup. An index rebuilds
// itself. A table that is being restored does belong: the archive may see it finished.
func worthKeeping(t *schema.Table) bool { return t != nil && !t.Local }

// Restorable reports whether a restore brings back a table, which may be nil.
func Restorable(t *schema.Table) bool { return worthKeeping(t) && !Hidden(t) }

// FormatTime returns a time as messages show it, and as --to takes it.
func FormatTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
