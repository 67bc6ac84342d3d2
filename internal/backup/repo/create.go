package repo

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"
)

const (
	// packBytes is the size from which a pack takes no more frames.
	packBytes = 8 << 20
	// leaseLifetime is how long a backup may take, and how long the objects of a killed one stay.
	leaseLifetime = 48 * time.Hour
	// maxParentRaces is how often a backup chooses its parent while others keep finishing.
	maxParentRaces = 5
)

// A Snapshot is a database at one moment, as files that do not change.
type Snapshot struct {
	// ID, if set, is for the backup to have. No other attempt at a backup may ever have had it.
	ID             string
	Time           time.Time
	Engine, Source string
	Label          json.RawMessage
	Warning        string
	// Contents returns whatever else a restore needs, to be stored as JSON. It is
	// called once the files have been read.
	Contents func() (any, error)
	Files    []File
	// Choose, if set, gives the files in place of Files, once the parent is known and safe from pruning.
	// It is given the parent's Contents, or nil for a full backup.
	Choose func(ctx context.Context, parent json.RawMessage) ([]File, error)
}

// A File is a file of a snapshot.
type File struct {
	Name string
	Size int64
	// BlockSize is the unit of change: a power of two up to 1 MiB, which is the default.
	BlockSize int64
	// Version, if set, vouches that a file of the same name, size and version has
	// the same bytes, and so need not be read again.
	Version string
	// Read returns a stretch of the file, which the caller may change. It is called concurrently.
	Read func(ctx context.Context, offset, length int64) ([]byte, error)
}

// A lease keeps prunes away from a running backup's objects and ancestors.
type lease struct {
	Expires time.Time `json:"expires"`
	Chain   []string  `json:"chain"`
}

// Create stores a snapshot. With nothing whole to build on, the backup is a full one whatever the kind.
// If the store does not confirm its retention, it is stored all the same, with a Warning and no LockedUntil.
func (r *Repository) Create(ctx context.Context, kind Kind, s *Snapshot) (*Backup, error) {
	if err := r.CheckWritable(ctx); err != nil {
		return nil, err
	}
	expires := r.now().Add(leaseLifetime)
	b, parent, err := r.begin(ctx, kind, s, expires)
	if err != nil {
		return nil, err
	}
	w := &writer{Repository: r, backup: b, parents: parent.byName(), sources: map[*indexedFile]*File{}}
	files := s.Files
	if s.Choose != nil {
		files, err = s.Choose(ctx, parent.Contents)
	}
	if err == nil {
		err = w.write(ctx, s, files)
	}
	if err == nil && r.now().After(expires) {
		err = fmt.Errorf("the backup took longer than the %s for which it is safe from pruning", leaseLifetime)
	}
	if err == nil {
		err = r.commit(ctx, b)
	}
	r.endLease(ctx, b.ID)
	if err != nil {
		return nil, err
	}
	return b, nil
}

// commit writes the summary, which claims a lock only if the store confirms one.
func (r *Repository) commit(ctx context.Context, b *Backup) error {
	if err := r.CheckWritable(ctx); err != nil {
		return err
	}
	if err := r.relockKey(ctx); err != nil {
		return err
	}
	if err := r.confirmRetention(ctx, indexName(b.ID)); err != nil {
		b.LockedUntil = time.Time{}
		b.Warning = strings.TrimPrefix(b.Warning+"; the backup is "+err.Error(), "; ")
	}
	return r.putJSON(ctx, summaryName(b.ID), b)
}

func (r *Repository) takeLease(ctx context.Context, b *Backup, expires time.Time) error {
	name := leasesDir + "/" + b.ID
	sealed, err := r.sealJSON(name, lease{Expires: expires, Chain: b.Chain()})
	if err != nil {
		return err
	}
	if err := r.bucket.Put(ctx, name, sealed, time.Time{}); err != nil {
		return fmt.Errorf("write to %s: %w", r, err)
	}
	return nil
}

// endLease gives up a lease. One that stays only delays pruning until it expires.
func (r *Repository) endLease(ctx context.Context, id string) {
	_ = r.bucket.Delete(context.WithoutCancel(ctx), leasesDir+"/"+id)
}

// begin chooses the parent and takes a lease. A prune keeps the newest backup's
// chain, so if that has not changed once the lease is visible, the chain is safe.
func (r *Repository) begin(ctx context.Context, kind Kind, s *Snapshot, expires time.Time) (*Backup, *index, error) {
	for range maxParentRaces {
		b := &Backup{ID: cmp.Or(s.ID, newID()), Kind: kind, Time: s.Time.UTC(), Engine: s.Engine, Source: s.Source, Label: s.Label}
		b.Warning, b.LockedUntil = s.Warning, r.lockedUntil()
		var err error
		if b.Ancestors, err = r.ancestorsFor(ctx, kind, s.Source); err != nil {
			return nil, nil, err
		}
		if err := r.takeLease(ctx, b, expires); err != nil {
			return nil, nil, err
		}
		again, err := r.ancestorsFor(ctx, kind, s.Source)
		if err == nil && slices.Equal(again, b.Ancestors) {
			var parent *index
			if parent, err = r.loadChain(ctx, b.Ancestors); damageOf(err) != nil {
				b.Ancestors, parent, err = nil, new(index), nil
			}
			if len(b.Ancestors) == 0 {
				b.Kind = Full
			}
			if err == nil {
				return b, parent, nil
			}
		}
		if r.endLease(ctx, b.ID); err != nil {
			return nil, nil, err
		}
	}
	return nil, nil, errors.New("other backups of this database keep finishing first; try again")
}

func (r *Repository) ancestorsFor(ctx context.Context, kind Kind, source string) ([]string, error) {
	if kind == Full {
		return nil, nil
	}
	all, _, err := r.Survey(ctx)
	newest := all.Of(source).Whole().Where(func(b *Backup) bool { return !b.Overwritten }).Newest()
	switch {
	case err != nil || newest == nil:
		return nil, err
	case kind == Differential:
		return newest.Chain()[:1], nil
	}
	return newest.Chain(), nil
}

// A writer stores the packs and the index of one backup.
type writer struct {
	*Repository
	backup  *Backup
	parents map[string]*indexedFile
	sources map[*indexedFile]*File

	pack, spare []byte
	uploaded    chan error // the outcome of the upload in flight, which has spare
}

func (w *writer) write(ctx context.Context, s *Snapshot, files []File) (err error) {
	x := &index{}
	var chunks []chunk
	progress := w.newMeter("Storing", 0)
	for i := range files {
		f, changed := w.plan(&files[i])
		if x.Files = append(x.Files, f); changed {
			chunks, progress.total = append(chunks, f.chunks()...), progress.total+f.Size
		}
	}
	err = inOrder(ctx, chunks, w.compare, func(c chunk, d delta) error {
		progress.add(c.end - c.start)
		return w.add(ctx, c.file, d)
	})
	if err == nil && len(w.pack) > 0 {
		err = w.upload(ctx)
	}
	if err = errors.Join(err, w.await()); err != nil {
		return err
	}
	for _, f := range x.Files {
		f.Digest = f.resolve(w.backup.ID, w.parents[f.Name])
	}
	w.Progress("Counting rows", 0, 0)
	contents, err := s.Contents()
	if err != nil {
		return err
	}
	if x.Contents, err = json.Marshal(contents); err != nil {
		return err
	}
	sealed, err := w.sealJSON(indexName(w.backup.ID), x)
	if err != nil {
		return err
	}
	w.count(sealed)
	return w.put(ctx, indexName(w.backup.ID), sealed)
}

// plan describes a file, and reports whether it may differ from the parent's.
func (w *writer) plan(source *File) (f *indexedFile, changed bool) {
	f = &indexedFile{Name: source.Name, Size: source.Size, BlockSize: source.BlockSize, Version: source.Version}
	if f.BlockSize == 0 {
		f.BlockSize = chunkBytes
	}
	w.sources[f] = source
	w.backup.Size += f.Size
	parent := w.parents[f.Name]
	if parent != nil && parent.BlockSize != f.BlockSize {
		delete(w.parents, f.Name)
		return f, true
	}
	return f, parent == nil || f.Version == "" || f.Version != parent.Version || f.Size != parent.Size
}

// A delta is the blocks of a chunk that the parent lacks.
type delta struct {
	frame
	size       int
	compressed []byte
}

func (w *writer) compare(ctx context.Context, c chunk) (d delta, err error) {
	data, err := w.sources[c.file].Read(ctx, c.start, c.end-c.start)
	if err == nil && int64(len(data)) != c.end-c.start {
		err = errors.New("it is shorter than it was")
	}
	if err != nil {
		return d, fmt.Errorf("read %s: %w", c.file.Name, err)
	}
	var before []block
	if parent := w.parents[c.file.Name]; parent != nil {
		before = parent.blocks
	}
	n := c.start / c.file.BlockSize
	for content := range slices.Chunk(data, int(c.file.BlockSize)) {
		if hash := sha256.Sum256(content); n >= int64(len(before)) || before[n].hash() != hash {
			d.Blocks, d.Hashes = append(d.Blocks, n), append(d.Hashes, hash[:]...)
			d.size += copy(data[d.size:], content)
		}
		n++
	}
	if d.size > 0 {
		d.compressed = compress(data[:d.size])
	}
	return d, nil
}

func (w *writer) add(ctx context.Context, f *indexedFile, d delta) error {
	if d.size == 0 {
		return nil
	}
	fr := d.frame
	fr.Pack, fr.Offset = len(w.backup.Objects), int64(len(w.pack))
	w.pack = w.seal(w.pack, packName(w.backup.ID, fr.Pack), d.compressed)
	fr.Length = int64(len(w.pack)) - fr.Offset
	f.Frames = append(f.Frames, &fr)
	if w.backup.Changed += int64(d.size); len(w.pack) < packBytes {
		return nil
	}
	return w.upload(ctx)
}

// upload starts to store the pack, once the one before it is stored.
func (w *writer) upload(ctx context.Context) error {
	if err := w.await(); err != nil {
		return err
	}
	name, pack, done := packName(w.backup.ID, len(w.backup.Objects)), w.pack, make(chan error, 1)
	w.count(pack)
	w.pack, w.spare, w.uploaded = w.spare[:0], pack, done
	go func() { done <- w.put(ctx, name, pack) }()
	return nil
}

func (w *writer) await() (err error) {
	if w.uploaded != nil {
		err, w.uploaded = <-w.uploaded, nil
	}
	return err
}

func (w *writer) count(object []byte) {
	w.backup.Objects = append(w.backup.Objects, int64(len(object)))
	w.backup.Stored += int64(len(object))
}
