package repo

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// maxNamed is how many backups a message names.
const maxNamed = 10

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
	ids := l.Affected.ids()
	if len(ids) > maxNamed {
		ids = append(ids[:maxNamed], fmt.Sprintf("and %d more", len(ids)-maxNamed))
	}
	survivor := "no backup is left that restores"
	if l.Survivor != nil {
		survivor = fmt.Sprintf("the newest backup that still restores is %s, of %s", l.Survivor.ID, l.Survivor.Time.Format(time.RFC3339))
	}
	return fmt.Sprintf("%s; backups affected: %s; %s", strings.Join(causes, "; "), cmp.Or(strings.Join(ids, ", "), "none"), survivor)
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
}

// Verify reads and authenticates every object that a restore may need. Damage gives a *[Loss].
func (r *Repository) Verify(ctx context.Context) (Verified, error) {
	all, err := r.List(ctx)
	if err != nil {
		return Verified{}, err
	}
	logs, err := r.list(ctx, logsDir)
	if err != nil {
		return Verified{}, err
	}
	progress := r.newMeter("Verifying", 0)
	for _, size := range logs {
		progress.total += size
	}
	for _, b := range all {
		progress.total += b.Stored
	}
	for _, b := range all.Whole() {
		if err := r.check(ctx, b, progress); err != nil {
			return Verified{}, err
		}
	}
	var damage []*Damage
	for name, size := range logs {
		_, err := r.read(ctx, logsDir+"/"+name, 0, 0)
		if d := damageOf(err); d != nil && !d.Missing { // a missing one has been pruned meanwhile
			damage = append(damage, d)
		} else if d == nil && err != nil {
			return Verified{}, err
		}
		progress.add(size)
	}
	// What a prune took away under the reading is no loss.
	ids, err := r.names(ctx, backupsDir)
	if err != nil {
		return Verified{}, err
	}
	all = all.Where(func(b *Backup) bool { return slices.Contains(ids, b.ID) })
	return Verified{Backups: len(all), Bytes: progress.done}, lossOf(all, damage)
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
		data, err := r.get(ctx, name, 0, 0)
		if err != nil {
			return err
		}
		if int64(len(data)) != size {
			return &Damage{Object: name}
		}
		open := func(_ context.Context, fr *frame) ([]byte, error) {
			return r.unseal(name, fr.Offset, bytes.Clone(data[fr.Offset:][:fr.Length]))
		}
		if err := inOrder(ctx, frames[n], open, func(*frame, []byte) error { return nil }); err != nil {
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
	if met == nil || strings.HasPrefix(met.Object, logsDir) {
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
