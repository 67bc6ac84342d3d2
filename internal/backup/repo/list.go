package repo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Kind says which earlier backup a backup builds on.
type Kind string

// The kinds of backup.
const (
	Full         Kind = "full"         // none
	Differential Kind = "differential" // the last full one
	Incremental  Kind = "incremental"  // the last of any kind
)

// ParseKind checks the name of a kind.
func ParseKind(name string) (Kind, error) {
	if kind := Kind(name); kind == Full || kind == Differential || kind == Incremental {
		return kind, nil
	}
	return "", fmt.Errorf("the kind of a backup is full, differential or incremental, not %q", name)
}

// A Backup is the summary of one backup.
type Backup struct {
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	// Time is the moment that the backup shows.
	Time time.Time `json:"time"`
	// Engine names the kind of database and Source the database. A chain has one source.
	Engine string `json:"engine"`
	Source string `json:"source"`
	// Label, if set, marks a backup that its owner manages: nothing builds on it, and no prune removes it.
	Label json.RawMessage `json:"label,omitempty"`
	// Warning says what the backup may lack.
	Warning string `json:"warning,omitempty"`
	// Ancestors are the backups that this one needs, from the full one to its parent.
	Ancestors []string `json:"ancestors,omitempty"`
	// Size is that of the restored files, Changed of the blocks that this backup
	// holds, and Stored of its objects.
	Size    int64 `json:"size"`
	Changed int64 `json:"changed"`
	Stored  int64 `json:"stored"`
	// Objects gives the size of each pack, and last that of the index.
	Objects     []int64   `json:"objects"`
	LockedUntil time.Time `json:"locked_until,omitzero"`

	// Broken, if not nil, is why the backup cannot be restored.
	Broken *Damage `json:"broken,omitempty"`
}

// Parent returns the id of the backup that this one builds on, or "".
func (b *Backup) Parent() string {
	if len(b.Ancestors) == 0 {
		return ""
	}
	return b.Ancestors[len(b.Ancestors)-1]
}

// Chain returns the ids of the backups that a restore reads, oldest first.
func (b *Backup) Chain() []string { return append(slices.Clip(b.Ancestors), b.ID) }

func summaryName(id string) string { return backupsDir + "/" + id }

func indexName(id string) string { return dataDir + "/" + id + "-index" }

func packName(id string, n int) string { return fmt.Sprintf("%s/%s-%06d", dataDir, id, n) }

func (b *Backup) objectName(n int) string {
	if n == len(b.Objects)-1 {
		return indexName(b.ID)
	}
	return packName(b.ID, n)
}

// ownerOf returns the id of the backup that a summary or data object belongs to.
func ownerOf(name string) string {
	id, _, _ := strings.Cut(name[strings.Index(name, "/")+1:], "-")
	return id
}

// Damage is an object that is not as it was written.
type Damage struct {
	Object  string `json:"object"`
	Missing bool   `json:"missing,omitempty"`
}

func (d *Damage) Error() string {
	switch {
	case !d.Missing:
		return d.Object + " is damaged: its bytes are not those that were written"
	case strings.HasPrefix(d.Object, backupsDir):
		return fmt.Sprintf("backup %s, a link of the chain, is missing", ownerOf(d.Object))
	}
	return d.Object + " is missing"
}

func damageOf(err error) *Damage {
	d, _ := errors.AsType[*Damage](err)
	return d
}

// Backups lists backups, oldest first. Of one whose summary is damaged only the id is known.
type Backups []*Backup

// List returns every backup. It finds objects that are missing or of the wrong
// size; only [Repository.Verify] finds changed bytes.
func (r *Repository) List(ctx context.Context) (Backups, error) {
	ids, err := r.names(ctx, backupsDir)
	if err != nil {
		return nil, err
	}
	sizes, err := r.list(ctx, dataDir)
	if err != nil {
		return nil, err
	}
	all := Backups{}
	err = inOrder(ctx, ids, r.readSummary, func(_ string, b *Backup) error {
		if b.Broken == nil || !b.Broken.Missing { // or it has been pruned meanwhile
			all = append(all, b)
		}
		return nil
	})
	slices.SortFunc(all, func(a, b *Backup) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(len(a.Ancestors), len(b.Ancestors)), cmp.Compare(a.ID, b.ID))
	})
	for _, b := range all {
		for n, want := range b.Objects {
			if size, ok := sizes[strings.TrimPrefix(b.objectName(n), dataDir+"/")]; size != want {
				b.Broken = &Damage{Object: b.objectName(n), Missing: !ok}
			}
		}
	}
	all.inheritDamage()
	return all, err
}

func (r *Repository) readSummary(ctx context.Context, id string) (*Backup, error) {
	b := &Backup{ID: id}
	err := r.readJSON(ctx, summaryName(id), b)
	if b.Broken = damageOf(err); b.Broken != nil {
		return b, nil
	}
	return b, err
}

// inheritDamage marks each backup that needs a broken or missing one.
func (all Backups) inheritDamage() {
	byID := make(map[string]*Backup, len(all))
	for _, b := range all {
		byID[b.ID] = b
	}
	for _, b := range all {
		for _, id := range b.Ancestors {
			if ancestor := byID[id]; ancestor != nil {
				b.Broken = cmp.Or(b.Broken, ancestor.Broken)
			} else {
				b.Broken = cmp.Or(b.Broken, &Damage{Object: summaryName(id), Missing: true})
			}
		}
	}
}

// Where returns the backups that satisfy keep.
func (all Backups) Where(keep func(*Backup) bool) Backups {
	return slices.DeleteFunc(slices.Clone(all), func(b *Backup) bool { return !keep(b) })
}

// Of returns a source's backups, except those with a label.
func (all Backups) Of(source string) Backups {
	return all.Where(func(b *Backup) bool { return b.Source == source && b.Label == nil })
}

// Whole returns the backups that are not known to be broken.
func (all Backups) Whole() Backups { return all.Where(func(b *Backup) bool { return b.Broken == nil }) }

// Newest returns the last backup, or nil.
func (all Backups) Newest() *Backup {
	if len(all) == 0 {
		return nil
	}
	return all[len(all)-1]
}

// Find returns the backup with an id, or nil.
func (all Backups) Find(id string) *Backup {
	return all.Where(func(b *Backup) bool { return b.ID == id }).Newest()
}

func (all Backups) ids() []string {
	ids := make([]string, len(all))
	for i, b := range all {
		ids[i] = b.ID
	}
	return ids
}
