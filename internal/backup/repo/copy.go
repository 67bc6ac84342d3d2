package repo

import (
	"bytes"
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
	options.Retention = retention
	c := &copier{from: r, to: newRepository(to, options)}
	if err := c.copyKeys(ctx); err != nil {
		return c.Copied, err
	}
	all, err := r.List(ctx)
	if err != nil {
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
	return c.Copied, r.Record(ctx, note, nil)
}

type copier struct {
	Copied
	from, to *Repository
}

// copyKeys gives an empty mirror the keys, and checks that any other has the same master key.
func (c *copier) copyKeys(ctx context.Context) error {
	err := c.to.unlock(ctx)
	switch {
	case errors.Is(err, ErrWrongPassphrase):
		return fmt.Errorf("%w; a mirror's passphrase must be changed along with its source's", err)
	case err == nil && !bytes.Equal(c.to.master, c.from.master):
		return fmt.Errorf("%s holds another repository, not a mirror of %s", c.to, c.from)
	case err == nil:
		return c.to.relockKeys(ctx)
	case !errors.Is(err, ErrNoRepository):
		return err
	}
	c.to.master = c.from.master
	_, err = c.to.addKey(ctx, c.from.options.Passphrase)
	return err
}

func (c *copier) copyBackups(ctx context.Context, all Backups) error {
	mirrored, _, err := c.to.Survey(ctx)
	if err != nil {
		return err
	}
	lacking := all.Whole().Where(func(b *Backup) bool {
		there := mirrored.Find(b.ID)
		return there == nil || there.Broken != nil && ownerOf(there.Broken.Object) == b.ID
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
	copied.LockedUntil = c.to.lockedUntil()
	err := c.from.eachObject(ctx, b, func(name string, data []byte) error {
		progress.add(int64(len(data)))
		return c.to.put(ctx, name, data)
	})
	if err != nil {
		return err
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
	for _, d := range notes.damage() {
		delete(mirrored, strings.TrimPrefix(d.Object, logsDir+"/"))
	}
	maps.DeleteFunc(sizes, func(base string, size int64) bool { return mirrored[base] == size })
	progress := c.from.newMeter("Copying the archive", 0)
	for _, size := range sizes {
		progress.total += size
	}
	for _, base := range slices.Sorted(maps.Keys(sizes)) {
		name := logsDir + "/" + base
		progress.add(sizes[base])
		data, err := c.from.get(ctx, name, 0, 0)
		if err == nil {
			_, err = c.from.unseal(name, 0, bytes.Clone(data))
		}
		if err == nil {
			err, c.Bytes = c.to.put(ctx, name, data), c.Bytes+int64(len(data))
		}
		if d := damageOf(err); d != nil && !d.Missing { // a missing one has been pruned meanwhile
			damage = append(damage, d)
		} else if d == nil && err != nil {
			return nil, err
		}
	}
	return damage, nil
}
