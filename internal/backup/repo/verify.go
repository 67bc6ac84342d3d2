package repo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// maxNamed is how many backups or objects a message names.
const maxNamed = 10

func someOf(names []string) string {
	if len(names) > maxNamed {
		return fmt.Sprintf("%s, and %d more", someOf(names[:maxNamed]), len(names)-maxNamed)
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// A Loss is damage, and what it costs.
type Loss struct {
	Damage []*Damage
	// Affected are the backups that need a damaged object.
	Affected Backups
	// Survivor is the newest backup that has been read and found intact, or nil.
	Survivor *Backup
}

func (l *Loss) Error() string {
	var causes []string
	for _, d := range l.Damage[:min(len(l.Damage), maxNamed)] {
		causes = append(causes, d.Error())
	}
	survivor := "no backup is left that restores"
	if l.Survivor != nil {
		survivor = fmt.Sprintf("the newest backup that still restores is %s, of %s", l.Survivor.ID, l.Survivor.Time.Format(time.RFC3339))
	}
	return fmt.Sprintf("%s; backups affected: %s; %s", strings.Join(causes, "; "), someOf(l.Affected.ids()), survivor)
}

func (l *Loss) Unwrap() error { return l.Damage[0] }

// lossOf sums up the backups' damage and any other. It returns nil if there is none.
func lossOf(all Backups, other []*Damage) error {
	all.inheritDamage()
	l := &Loss{Affected: all.Where(func(b *Backup) bool { return b.Broken != nil })}
	l.Survivor = all.Whole().Where(func(b *Backup) bool { return b.Label == nil }).Newest()
	for _, b := range l.Affected {
		other = append(other, b.Broken)
	}
	for _, d := range other {
		if !slices.ContainsFunc(l.Damage, func(known *Damage) bool { return *known == *d }) {
			l.Damage = append(l.Damage, d)
		}
	}
	if l.Damage == nil {
		return nil
	}
	return l
}

// Verified counts what Verify has read.
type Verified struct {
	Backups int   `json:"backups"`
	Bytes   int64 `json:"bytes"`
	// ArchivedTo is the time of the newest piece of log, if there is any.
	ArchivedTo time.Time `json:"archived_to,omitzero"`
	// Warnings are limits on restores that no damage has caused.
	Warnings []string `json:"warnings,omitempty"`
}

// A LogAudit is an engine's check of what the pieces of a source's log hold.
type LogAudit struct {
	Source string
	// Visit is given each piece in order, with nil for one that cannot be read. It may return a *[Gap].
	Visit func(Log, []byte) error
	// Warnings returns the limits on restores that the visits have shown.
	Warnings func() []string
}

// Verify reads and authenticates every object that a restore may need. What it
// finds is a *[Loss], a *[Gap] or else an *[Overwrite]: see [IsFinding].
func (r *Repository) Verify(ctx context.Context, audits ...LogAudit) (Verified, error) {
	r, seen := r.tracking()
	all, err := r.List(ctx)
	if err != nil {
		return Verified{}, err
	}
	progress := r.newMeter("Verifying", 0)
	for _, b := range all {
		progress.total += b.Stored
	}
	for _, b := range all.Whole() {
		if err := r.check(ctx, b, progress); err != nil {
			return Verified{}, err
		}
	}
	archive, err := r.verifyLogs(ctx, audits)
	if err != nil {
		return Verified{}, err
	}
	// What a prune took away under the reading is no loss.
	left, err := r.List(ctx)
	if err != nil {
		return Verified{}, err
	}
	all = all.Where(func(b *Backup) bool { return left.Find(b.ID) != nil })
	overwritten := slices.DeleteFunc(seen.sorted(), func(name string) bool {
		return strings.HasPrefix(name, dataDir) && all.Find(ownerOf(name)) == nil
	})
	err = errors.Join(lossOf(all, archive.damage), archive.gap)
	if err == nil && len(overwritten) > 0 {
		err = &Overwrite{overwritten}
	}
	verified := Verified{Backups: len(all), Bytes: progress.done + archive.bytes, ArchivedTo: archive.end}
	for _, audit := range audits {
		verified.Warnings = append(verified.Warnings, audit.Warnings()...)
	}
	return verified, err
}

// IsFinding reports whether an error of Verify tells of the repository's state, and not of a failure to read it.
func IsFinding(err error) bool {
	_, loss := errors.AsType[*Loss](err)
	_, overwrite := errors.AsType[*Overwrite](err)
	return loss || overwrite || isGap(err)
}

func isGap(err error) bool {
	_, gap := errors.AsType[*Gap](err)
	return gap
}

type verifiedLogs struct {
	bytes  int64
	end    time.Time
	damage []*Damage
	gap    error // the first
}

func (r *Repository) verifyLogs(ctx context.Context, audits []LogAudit) (v verifiedLogs, err error) {
	if err := r.CheckLogs(ctx, ""); isGap(err) {
		v.gap = err
	} else if err != nil {
		return v, err
	}
	byTag, err := r.logsByTag(ctx)
	if err != nil {
		return v, err
	}
	for tag, logs := range byTag {
		audit := slices.IndexFunc(audits, func(a LogAudit) bool { return r.logTag(a.Source) == tag })
		err := r.ReadLogs(ctx, "Verifying the archive", logs, func(l Log, data []byte, d *Damage) error {
			v.bytes += l.Size
			if l.Time().After(v.end) {
				v.end = l.Time()
			}
			if d != nil && !d.Missing { // a missing one has been pruned meanwhile
				v.damage = append(v.damage, d)
			}
			if audit < 0 {
				return nil
			}
			err := audits[audit].Visit(l, data)
			if isGap(err) {
				v.gap = cmp.Or(v.gap, err)
				return nil
			}
			return err
		})
		if err != nil {
			return v, err
		}
	}
	return v, nil
}

// check reads a backup's own objects, and sets b.Broken if one is damaged.
func (r *Repository) check(ctx context.Context, b *Backup, progress *meter) error {
	err := r.eachObject(ctx, b, func(_ string, data []byte) error {
		progress.add(int64(len(data)))
		return nil
	})
	if b.Broken = damageOf(err); b.Broken != nil {
		return nil
	}
	return err
}

// eachObject reads, authenticates and visits a backup's packs, and then its index.
func (r *Repository) eachObject(ctx context.Context, b *Backup, visit func(name string, data []byte) error) error {
	x, err := r.readIndex(ctx, b.ID)
	if err != nil {
		return err
	}
	frames := make([][]*frame, len(b.Objects))
	frames[len(frames)-1] = []*frame{{Length: b.Objects[len(frames)-1]}}
	for _, f := range x.Files {
		for _, fr := range f.Frames {
			frames[fr.Pack] = append(frames[fr.Pack], fr)
		}
	}
	for n, size := range b.Objects {
		name := b.objectName(n)
		var data []byte
		open := func(_ context.Context, fr *frame) ([]byte, error) {
			return r.unseal(name, fr.Offset, bytes.Clone(data[fr.Offset:][:fr.Length]))
		}
		err := r.fetch(ctx, name, 0, 0, func(sealed []byte) error {
			if int64(len(sealed)) != size {
				return &Damage{Object: name}
			}
			data = sealed
			return inOrder(ctx, frames[n], open, func(*frame, []byte) error { return nil })
		})
		if err != nil {
			return err
		}
		if err := visit(name, data); err != nil {
			return err
		}
	}
	return nil
}

// Explain turns the error of a restore that met damage into a *[Loss], reading
// backups from the newest until one proves intact. Other errors pass unchanged.
func (r *Repository) Explain(ctx context.Context, failure error) error {
	met := damageOf(failure)
	if met == nil || strings.HasPrefix(met.Object, logsDir) || strings.HasPrefix(met.Object, keysDir) {
		return failure
	}
	all, err := r.List(ctx)
	if err != nil {
		return failure
	}
	checked := map[string]bool{}
	if b := all.Find(ownerOf(met.Object)); b != nil {
		b.Broken = met
	}
	for _, candidate := range slices.Backward(all) {
		for _, id := range candidate.Chain() {
			if all.inheritDamage(); candidate.Broken == nil && !checked[id] {
				checked[id] = true
				if b := all.Find(id); r.check(ctx, b, r.newMeter("Looking for an intact backup", b.Stored)) != nil {
					return failure
				}
			}
		}
		if all.inheritDamage(); candidate.Broken == nil && candidate.Label == nil {
			break
		}
	}
	return lossOf(all, []*Damage{met})
}
