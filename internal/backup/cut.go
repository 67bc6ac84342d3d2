// Package backup says what a backup of a cluster holds, and takes one.
//
// One process drives a backup and alone has the passphrase: the command line, or a node with a
// schedule. It sends each [Request] to one node, which passes on those for its peers. So a
// repository need be in reach of nothing else.
//
// The packages below it have a job each:
//   - repo is the encrypted repository, in a folder or in s3.
//   - node answers the requests, and archives the commit logs.
//   - sstables reads a snapshot's files, and patch finds what one replica lacks of the others.
//   - archive is the format of the archived logs, and their audit.
//   - restore brings back a backup, or a later time; plan is what a front door tells it.
//   - schedule takes, drills and prunes backups unasked.
package backup

import (
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/sstables"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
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
	// OneCopy says that of each range the backup has the files of the first replica in Snapshots, and a patch.
	OneCopy bool `json:"one_copy,omitzero"`
}

// A NodeSnapshot is one node's part of a cut.
type NodeSnapshot struct {
	Node     ring.NodeID      `json:"node"`
	Session  string           `json:"session,omitzero"`
	Position storage.Position `json:"position"`
	Tables   []*TableFiles    `json:"tables"`
	// Origin is nil below feature level 5.
	Origin *Origin `json:"origin,omitzero"`
}

// An Origin lets a later backup tell how far it can build on a snapshot.
type Origin struct {
	// Receipt was stored after the snapshot. A node that has it has given no file's name to another.
	Receipt replica.Receipt `json:"receipt"`
	// Lineage, unless empty, stays the same for as long as the node loses nothing.
	Lineage string `json:"lineage"`
	// Recalled says that the node had the receipt of the parent backup.
	Recalled bool `json:"recalled"`
}

// TableFiles is what one node had of a table.
type TableFiles struct {
	ID    row.TableID `json:"id"`
	Files []File      `json:"files"`
	// Rows counts what is alive in the files at the cut's time. From feature level 5 they have tallies instead.
	Rows int64 `json:"rows,omitzero"`
	// Bytes is the size of the files, as the node added it up. It is zero below feature level 5.
	Bytes int64  `json:"bytes,omitzero"`
	Patch *Patch `json:"patch,omitzero"`
}

// Stored yields the files that the backup holds, with any patch, and their numbers in a [Request].
func (t *TableFiles) Stored() iter.Seq2[int, *File] {
	return func(yield func(int, *File) bool) {
		for i := range t.Files {
			if !t.Files[i].Omitted && !yield(i, &t.Files[i]) {
				return
			}
		}
		if t.Patch != nil {
			yield(PatchFile, &t.Patch.File)
		}
	}
}

// A File is an SSTable.
type File struct {
	Name    string `json:"name"`
	Size    int64  `json:"size"`
	Version string `json:"version"`

	// The rest belongs to feature level 5.

	// Keys, unless nil, has all the keys of the file that count. It may hold others, which must never come back.
	Keys row.KeyRanges `json:"keys,omitzero"`
	// Omitted says that the backup takes none of the file's keys from this node.
	Omitted bool            `json:"omitted,omitzero"`
	Tally   *sstables.Tally `json:"tally,omitzero"`
}

// Within returns those of some keys that count in the file.
func (f *File) Within(keys row.KeyRanges) row.KeyRanges {
	if f.Keys == nil {
		return keys
	}
	return f.Keys.Intersect(keys)
}

// A Patch is an SSTable of what the other replicas of a node's segments had, and that node had not.
type Patch struct {
	File File `json:"file"`
	// Keys holds its keys, and Oldest is its least timestamp. The next backup compares these again.
	Keys   row.KeyRanges `json:"keys"`
	Oldest int64         `json:"oldest"`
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

// Tallied reports whether the nodes tallied each file, and did not count each table's rows.
func (c *Cut) Tallied() bool { return len(c.Snapshots) > 0 && c.Snapshots[0].Origin != nil }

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
