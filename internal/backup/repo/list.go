package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	json "github.com/go-json-experiment/json/v1"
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

	// Read is the bytes that the database's nodes read for the backup, if its engine can tell.
	// It is for whoever has taken the backup, and is not stored.
	Read       *int64        `json:"read,omitzero"`
	ReadByNode map[int]int64 `json:"read_by_node,omitzero"`

	// Broken, if not nil, is why the backup cannot be restored.
	Broken *Damage `json:"broken,omitempty"`
	// Overwritten is set if some of what it needs is left only in a bucket's earlier versions.
	Overwritten bool `json:"overwritten,omitempty"`

	hidden bool // its summary is deleted, and it is listed because another needs it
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

// List returns every backup, or fails if the key is gone. It finds objects that are
// missing or of the wrong size; only [Repository.Verify] finds changed bytes.
func (r *Repository) List(ctx context.Context) (Backups, error) {
	r, seen := r.tracking()
	if err := r.checkKey(ctx); err != nil {
		return nil, err
	}
	keyOverwritten := len(seen.sorted()) > 0
	ids, err := r.names(ctx, backupsDir)
	if err != nil {
		return nil, err
	}
	// Between the two, so that neither a new backup nor a pruned one seems to lack its data.
	sizes, err := r.list(ctx, dataDir)
	if err != nil {
		return nil, err
	}
	all, err := r.readSummaries(ctx, ids)
	if err != nil {
		return nil, err
	}
	// A prune deletes children first, so it was not a prune that hid these.
	hidden, err := r.readHidden(ctx, all.missingAncestors())
	if err != nil {
		return nil, err
	}
	all = append(all, hidden...)
	slices.SortFunc(all, func(a, b *Backup) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(len(a.Ancestors), len(b.Ancestors)), cmp.Compare(a.ID, b.ID))
	})
	overwritten := seen.sorted()
	for _, b := range all {
		b.Overwritten = keyOverwritten || slices.Contains(overwritten, summaryName(b.ID))
	}
	if err := r.checkSizes(ctx, all, sizes); err != nil {
		return nil, err
	}
	all.inheritDamage()
	return all, nil
}

func (r *Repository) readSummaries(ctx context.Context, ids []string) (Backups, error) {
	all := Backups{}
	err := inOrder(ctx, ids, r.readSummary, func(_ string, b *Backup) error {
		if b.Broken == nil || !b.Broken.Missing { // or it has been pruned meanwhile
			all = append(all, b)
		}
		return nil
	})
	return all, err
}

// readHidden returns those of some deleted backups that have an earlier version.
func (r *Repository) readHidden(ctx context.Context, ids []string) (Backups, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	if earlier, err := r.earlier(ctx, backupsDir+"/"); len(earlier) == 0 {
		return nil, err
	}
	found, err := r.withDeleted().readSummaries(ctx, ids)
	for _, b := range found {
		b.hidden = true
	}
	return found, err
}

func (all Backups) missingAncestors() []string {
	missing := map[string]bool{}
	for _, b := range all {
		for _, id := range b.Ancestors {
			missing[id] = true
		}
	}
	for _, b := range all {
		delete(missing, b.ID)
	}
	return slices.Sorted(maps.Keys(missing))
}

// checkSizes marks the backups with an object that is missing or of the wrong size.
func (r *Repository) checkSizes(ctx context.Context, all Backups, sizes map[string]int64) error {
	listEarlier := sync.OnceValues(func() (map[string][]Version, error) { return r.earlier(ctx, dataDir+"/") })
	for _, b := range all {
		for n, want := range b.Objects {
			name := b.objectName(n)
			size, listed := sizes[strings.TrimPrefix(name, dataDir+"/")]
			if size == want {
				continue
			}
			earlier, err := listEarlier()
			if err != nil {
				return err
			}
			if slices.ContainsFunc(earlier[name], func(v Version) bool { return v.Size == want }) {
				b.Overwritten = true
			} else {
				b.Broken = &Damage{Object: name, Missing: !listed}
			}
		}
	}
	return nil
}

func (r *Repository) readSummary(ctx context.Context, id string) (*Backup, error) {
	b := &Backup{ID: id}
	err := r.readJSON(ctx, summaryName(id), b)
	if b.Broken = damageOf(err); b.Broken != nil {
		return b, nil
	}
	return b, err
}

// inheritDamage marks each backup that needs a broken, overwritten or missing one.
func (all Backups) inheritDamage() {
	byID := make(map[string]*Backup, len(all))
	for _, b := range all {
		byID[b.ID] = b
	}
	for _, b := range all {
		for _, id := range b.Ancestors {
			if ancestor := byID[id]; ancestor != nil {
				b.Broken = cmp.Or(b.Broken, ancestor.Broken)
				b.Overwritten = b.Overwritten || ancestor.Overwritten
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

// Overwritten returns the backups that restore only from a bucket's earlier versions.
func (all Backups) Overwritten() Backups {
	return all.Whole().Where(func(b *Backup) bool { return b.Overwritten })
}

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
