package repo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A Policy keeps, for each source, the last whole backup of so many days, weeks
// and months that have one. It always keeps the newest. Periods are in UTC.
type Policy struct{ Daily, Weekly, Monthly int }

// DefaultPolicy is what a prune keeps unless it is told otherwise.
var DefaultPolicy = Policy{Daily: 7, Weekly: 4, Monthly: 6}

// Pruned is what a prune has done, or would do.
type Pruned struct {
	// Kept gives the reason for each backup that stays.
	Kept    map[string]string `json:"kept"`
	Removed Backups           `json:"removed"`
	// Bytes counts the removed backups, old logs and the leftovers of killed backups.
	Bytes int64 `json:"bytes"`
}

// lastOfEach returns, newest first, the last backup of each of the last n periods that have one.
func lastOfEach(all Backups, n int, period func(time.Time) string) (kept Backups) {
	for _, b := range slices.Backward(all) {
		if len(kept) < n && (len(kept) == 0 || period(b.Time) != period(kept[len(kept)-1].Time)) {
			kept = append(kept, b)
		}
	}
	return kept
}

func day(t time.Time) string   { return t.Format(time.DateOnly) }
func week(t time.Time) string  { return fmt.Sprint(t.ISOWeek()) }
func month(t time.Time) string { return t.Format("2006-01") }

// logsFrom returns the time from which a source's logs are kept: a day before its daily backups.
func (p Policy) logsFrom(all Backups, source string) time.Time {
	daily := lastOfEach(all.Of(source).Whole(), max(p.Daily, 1), day)
	if len(daily) == 0 {
		return time.Time{}
	}
	return daily[len(daily)-1].Time.Add(-logMargin)
}

// logMargin is how much more log is kept than the daily backups need.
const logMargin = 24 * time.Hour

// WithLogs returns those of one source's backups whose log no policy can have pruned.
func (all Backups) WithLogs() Backups {
	newest := all.Newest()
	return all.Where(func(b *Backup) bool { return newest.Time.Sub(b.Time) < logMargin })
}

const keptAsNewest = "newest"

// choose returns why each backup is kept.
func (p Policy) choose(all Backups, leased []string) (kept map[string]string) {
	kept = map[string]string{}
	keep := func(reason string, ids ...string) {
		for _, id := range ids {
			if kept[id] == "" {
				kept[id] = reason
			}
		}
	}
	for _, b := range all {
		whole := all.Of(b.Source).Whole()
		switch {
		case b.Label != nil:
			keep("labelled", b.ID)
		case b == whole.Newest():
			keep(keptAsNewest, b.ID)
			keep("daily", lastOfEach(whole, p.Daily, day).ids()...)
			keep("weekly", lastOfEach(whole, p.Weekly, week).ids()...)
			keep("monthly", lastOfEach(whole, p.Monthly, month).ids()...)
		case b.Broken != nil && (len(whole) == 0 || b.Time.After(whole[0].Time)):
			keep("broken, and may be mended from a mirror", b.ID)
		}
	}
	keep("needed by a running backup", leased...)
	for _, b := range slices.Backward(all) {
		if kept[b.ID] != "" {
			keep("needed by "+b.ID, b.Ancestors...)
		}
	}
	return kept
}

// An inventory is a repository's objects, listed in an order that is safe beside
// running backups: data that is listed has its lease or its summary listed too.
type inventory struct {
	data    map[string]int64
	backups Backups
	notes   Notes
	leased  []string // the chains of running backups
	expired []string // leases
}

func (r *Repository) takeInventory(ctx context.Context) (*inventory, error) {
	for range maxParentRaces {
		v := new(inventory)
		var err error
		if v.data, err = r.list(ctx, dataDir); err != nil {
			return nil, err
		}
		if v.backups, v.notes, err = r.Survey(ctx); err != nil {
			return nil, err
		}
		if err := r.readLeases(ctx, v); err != nil {
			return nil, err
		}
		ids, err := r.names(ctx, backupsDir)
		listed := v.backups.Where(func(b *Backup) bool { return !b.hidden })
		if err != nil || slices.Equal(ids, slices.Sorted(slices.Values(listed.ids()))) {
			return v, err
		}
	}
	return nil, errors.New("the repository keeps changing; try again")
}

func (r *Repository) readLeases(ctx context.Context, v *inventory) error {
	ids, err := r.names(ctx, leasesDir)
	for _, id := range ids {
		var l lease
		err := r.readJSON(ctx, leasesDir+"/"+id, &l)
		switch d := damageOf(err); {
		case d != nil && d.Missing: // the backup has ended
		case d != nil:
			return fmt.Errorf("%w; delete it if no backup is running", err)
		case err != nil:
			return err
		case r.now().After(l.Expires):
			v.expired = append(v.expired, id)
		default:
			v.leased = append(v.leased, l.Chain...)
		}
	}
	return err
}

// Prune removes the backups that neither the policy nor a kept or running backup needs.
func (r *Repository) Prune(ctx context.Context, p Policy, dryRun bool) (*Pruned, error) {
	if min(p.Daily, p.Weekly, p.Monthly) < 0 {
		return nil, errors.New("a number of backups to keep cannot be negative")
	}
	if err := r.CheckWritable(ctx); err != nil {
		return nil, err
	}
	v, err := r.takeInventory(ctx)
	if err != nil {
		return nil, err
	}
	logs, err := r.list(ctx, logsDir)
	if err != nil {
		return nil, err
	}
	kept, logsFrom := p.choose(v.backups, v.leased), map[string]time.Time{} // by tag
	for _, b := range v.backups {
		if kept[b.ID] == keptAsNewest {
			logsFrom[r.logTag(b.Source)] = p.logsFrom(v.backups, b.Source)
		}
	}
	result := &Pruned{Kept: kept, Removed: v.backups.Where(func(b *Backup) bool { return kept[b.ID] == "" })}
	doomed := map[string][]string{backupsDir: result.Removed.ids(), leasesDir: v.expired}
	slices.Reverse(doomed[backupsDir]) // children first, so that no chain is ever broken
	for name, size := range v.data {
		if kept[ownerOf(name)] == "" {
			doomed[dataDir], result.Bytes = append(doomed[dataDir], name), result.Bytes+size
		}
	}
	for name, size := range logs {
		if name < timePrefix(logsFrom[tagOf(name)]) {
			doomed[logsDir], result.Bytes = append(doomed[logsDir], name), result.Bytes+size
		}
	}
	slices.Sort(doomed[logsDir]) // oldest first, so that no log ever has a gap
	for _, n := range v.notes {
		if v.notes.superseded(n) {
			doomed[notesDir] = append(doomed[notesDir], n.name)
		}
	}
	for _, dir := range []string{backupsDir, dataDir, logsDir, notesDir, leasesDir} {
		if err == nil && !dryRun {
			err = r.deleteAll(ctx, dir, doomed[dir])
		}
	}
	return result, err
}

// Delete removes a backup that has a label.
func (r *Repository) Delete(ctx context.Context, b *Backup) error {
	if b.Label == nil {
		return fmt.Errorf("backup %s may be part of a chain: only a prune removes it", b.ID)
	}
	err := r.bucket.Delete(ctx, summaryName(b.ID))
	for n := range b.Objects {
		if err == nil {
			err = r.bucket.Delete(ctx, b.objectName(n))
		}
	}
	return err
}

// Has reports whether the backup with an id has been finished.
func (r *Repository) Has(ctx context.Context, id string) (bool, error) {
	b, err := r.readSummary(ctx, id)
	return err == nil && (b.Broken == nil || !b.Broken.Missing), err
}

// Discard removes what a backup has left that will never be finished, ahead of a prune.
func (r *Repository) Discard(ctx context.Context, id string) error {
	if finished, err := r.Has(ctx, id); finished || err != nil {
		return err
	}
	names, err := r.names(ctx, dataDir)
	if err != nil {
		return err
	}
	r.endLease(ctx, id)
	return r.deleteAll(ctx, dataDir, slices.DeleteFunc(names, func(name string) bool { return ownerOf(name) != id }))
}
