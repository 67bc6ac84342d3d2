package repo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Copied counts what Copy has written.
type Copied struct {
	Backups int   `json:"backups"`
	Bytes   int64 `json:"bytes"`
}

// Copy writes to a mirror the backups and logs that it lacks or has broken, byte
// for byte, locking them for retention if that is not zero. It deletes nothing
// and copies no damage: that is reported as a *[Loss] once the rest is copied.
func (r *Repository) Copy(ctx context.Context, to Bucket, retention time.Duration) (Copied, error) {
	if to.String() == r.String() {
		return Copied{}, fmt.Errorf("%s cannot be its own mirror", r)
	}
	options := r.options
	options.Retention, options.Deleted = retention, false
	c := &copier{from: r, to: newRepository(to, options)}
	all, err := r.List(ctx)
	if err != nil {
		return c.Copied, err
	}
	if err := c.copyKey(ctx); err != nil {
		return c.Copied, err
	}
	if err := c.copyBackups(ctx, all); err != nil {
		return c.Copied, err
	}
	damage, err := c.copyLogs(ctx)
	if err != nil {
		return c.Copied, err
	}
	if err := lossOf(all, damage); err != nil || len(all) == 0 {
		return c.Copied, err
	}
	note := Note{Event: Mirroring, Backup: all.Newest().ID, Mirror: to.String()}
	mirrored, err := c.to.List(ctx)
	if err != nil {
		return c.Copied, err
	}
	note.LockedUntil = mirrored.lockedUntil(all.Newest())
	if err := r.Record(ctx, note, nil); err != nil {
		return c.Copied, err
	}
	if err := c.to.confirmRetention(ctx, c.to.key.name); err != nil {
		return c.Copied, fmt.Errorf("the copy is made, but %w", err)
	}
	return c.Copied, nil
}

// lockedUntil returns when, by their summaries, the first link of a backup's chain comes unlocked.
func (all Backups) lockedUntil(b *Backup) time.Time {
	var ends []time.Time
	for _, id := range b.Chain() {
		ends = append(ends, cmp.Or(all.Find(id), new(Backup)).LockedUntil)
	}
	return slices.MinFunc(ends, time.Time.Compare)
}

type copier struct {
	Copied
	from, to *Repository
}

// copyKey gives an empty mirror a key, and checks that any other has the same master key.
func (c *copier) copyKey(ctx context.Context) error {
	err := c.to.unlock(ctx)
	switch {
	case errors.Is(err, ErrWrongPassphrase):
		return fmt.Errorf("%w; a mirror's passphrase must be changed along with its source's", err)
	case err == nil && !bytes.Equal(c.to.master, c.from.master):
		return fmt.Errorf("%s holds another repository, not a mirror of %s", c.to, c.from)
	case err == nil && c.to.key.overwritten:
		c.to.options.Deleted = false
		return c.to.put(ctx, c.to.key.name, c.to.key.data)
	case err == nil:
		return c.to.relockKey(ctx)
	case !errors.Is(err, ErrNoRepository):
		return err
	}
	c.to.master = c.from.master
	return c.to.addKey(ctx, c.from.options.Passphrase)
}

func (c *copier) copyBackups(ctx context.Context, all Backups) error {
	mirrored, _, err := c.to.Survey(ctx)
	if err != nil {
		return err
	}
	lacking := all.Whole().Where(func(b *Backup) bool {
		there := mirrored.Find(b.ID)
		return there == nil || there.Overwritten || there.Broken != nil && ownerOf(there.Broken.Object) == b.ID
	})
	progress := c.from.newMeter("Copying", 0)
	for _, b := range lacking {
		progress.total += b.Stored
	}
	for _, b := range lacking {
		if all.inheritDamage(); b.Broken != nil {
			continue
		}
		err := c.copyBackup(ctx, b, progress)
		if b.Broken = damageOf(err); err == nil {
			c.Backups++
		} else if b.Broken == nil {
			return err
		}
	}
	c.Bytes = progress.done
	return nil
}

func (c *copier) copyBackup(ctx context.Context, b *Backup, progress *meter) error {
	if err := c.to.takeLease(ctx, b, c.to.now().Add(leaseLifetime)); err != nil {
		return err
	}
	defer c.to.endLease(ctx, b.ID)
	copied := *b
	copied.LockedUntil, copied.Overwritten = c.to.lockedUntil(), false
	err := c.from.eachObject(ctx, b, func(name string, data []byte) error {
		progress.add(int64(len(data)))
		return c.to.put(ctx, name, data)
	})
	if err != nil {
		return err
	}
	if c.to.confirmRetention(ctx, indexName(b.ID)) != nil {
		copied.LockedUntil = time.Time{}
	}
	return c.to.putJSON(ctx, summaryName(b.ID), copied)
}

func (c *copier) copyLogs(ctx context.Context) (damage []*Damage, err error) {
	sizes, err := c.from.list(ctx, logsDir)
	if err != nil {
		return nil, err
	}
	mirrored, err := c.to.list(ctx, logsDir)
	if err != nil {
		return nil, err
	}
	notes, err := c.to.notes(ctx)
	if err != nil {
		return nil, err
	}
	for _, n := range notes.findings() {
		for _, d := range n.Damage {
			delete(mirrored, strings.TrimPrefix(d.Object, logsDir+"/"))
		}
	}
	maps.DeleteFunc(sizes, func(base string, size int64) bool { return mirrored[base] == size })
	progress := c.from.newMeter("Copying the archive", 0)
	for _, size := range sizes {
		progress.total += size
	}
	for _, base := range slices.Sorted(maps.Keys(sizes)) {
		name := logsDir + "/" + base
		progress.add(sizes[base])
		var data []byte
		err := c.from.fetch(ctx, name, 0, 0, func(sealed []byte) error {
			data = bytes.Clone(sealed)
			_, err := c.from.unseal(name, 0, sealed)
			return err
		})
		if err == nil {
			c.Bytes += int64(len(data))
			err = c.to.put(ctx, name, data)
		}
		if d := damageOf(err); d != nil && !d.Missing { // a missing one has been pruned meanwhile
			damage = append(damage, d)
		} else if d == nil && err != nil {
			return nil, err
		}
	}
	return damage, nil
}
