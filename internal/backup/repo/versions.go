package repo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Versioned bucket may keep what is overwritten or deleted, and lock it.
type Versioned interface {
	Bucket
	// Earlier returns, oldest first, the versions that are no longer current of the
	// objects whose names start with a prefix.
	Earlier(ctx context.Context, prefix string) (map[string][]Version, error)
	// GetVersion is Get for one version.
	GetVersion(ctx context.Context, name, id string, offset, length int64) ([]byte, error)
	// LockedUntil asks until when nobody can destroy an object's current version. It is zero without a lock.
	LockedUntil(ctx context.Context, name string) (time.Time, error)
}

// A Version is what an object once was.
type Version struct {
	ID   string
	Size int64
}

// maxVersions is how many versions of an object are tried. An intruder can only
// add newer ones, so the genuine one is among the oldest.
const maxVersions = 16

// earlier returns no versions where they cannot be listed, unless deleted objects
// were asked for: many stores have none, and many credentials may not see them.
func (r *Repository) earlier(ctx context.Context, prefix string) (map[string][]Version, error) {
	bucket, ok := r.bucket.(Versioned)
	if !ok {
		return nil, nil
	}
	versions, err := bucket.Earlier(ctx, prefix)
	if err != nil && r.options.Deleted {
		return nil, fmt.Errorf("list the versions in %s: %w", r, err)
	}
	return versions, ctx.Err()
}

// get reads a stretch of a version of an object, or of the current one if id is empty.
func (r *Repository) get(ctx context.Context, name, id string, offset, length int64) (data []byte, err error) {
	if id == "" {
		data, err = r.bucket.Get(ctx, name, offset, length)
	} else {
		data, err = r.bucket.(Versioned).GetVersion(ctx, name, id, offset, length)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &Damage{Object: name, Missing: true}
	} else if err != nil {
		return nil, fmt.Errorf("read %s from %s: %w", name, r, err)
	}
	return data, nil
}

// fetch gives a stretch of an object to authenticate, and then that of its earlier versions
// for as long as the answer is a *Damage. Objects never change, so any authentic version will do.
func (r *Repository) fetch(ctx context.Context, name string, offset, length int64, authenticate func([]byte) error) error {
	try := func(id string) error {
		data, err := r.get(ctx, name, id, offset, length)
		if err != nil {
			return err
		}
		return authenticate(data)
	}
	failure := try("")
	d := damageOf(failure)
	if d == nil {
		return failure
	}
	// Data is only asked for by a backup that needs it. Anything else may have been pruned.
	if d.Missing && !r.options.Deleted && !strings.HasPrefix(name, dataDir+"/") {
		return failure
	}
	earlier, err := r.earlier(ctx, name)
	if err != nil {
		return err
	}
	versions := earlier[name]
	for _, v := range versions[:min(len(versions), maxVersions)] {
		err := try(v.ID)
		if err == nil {
			r.options.Overwritten(name)
		}
		if damageOf(err) == nil {
			return err
		}
	}
	return failure
}

// withDeleted returns a view of the repository that also has the objects which a deletion hides.
func (r *Repository) withDeleted() *Repository {
	view := *r
	view.options.Deleted = true
	return &view
}

// overwrites collects the names of the objects that were read from earlier versions.
type overwrites struct {
	mu    sync.Mutex
	names map[string]bool
}

// tracking returns a view of the repository whose reads of earlier versions are collected.
func (r *Repository) tracking() (*Repository, *overwrites) {
	view, seen := *r, &overwrites{names: map[string]bool{}}
	view.options.Overwritten = func(name string) {
		r.options.Overwritten(name)
		seen.mu.Lock()
		defer seen.mu.Unlock()
		seen.names[name] = true
	}
	return &view, seen
}

func (o *overwrites) sorted() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Sorted(maps.Keys(o.names))
}

// OverwriteAdvice says what to do about objects that only earlier versions still hold.
const OverwriteAdvice = "the bucket's earlier versions still restore, but are safe only while they are locked: copy the repository to a new place"

// An Overwrite is objects that are intact only in earlier versions.
type Overwrite struct{ Objects []string }

func (o *Overwrite) Error() string {
	return fmt.Sprintf("overwritten or deleted: %s; %s", someOf(o.Objects), OverwriteAdvice)
}
