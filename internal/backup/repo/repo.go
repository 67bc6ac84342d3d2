// Package repo keeps chains of backups, compressed and encrypted, in a [Bucket].
// A backup is named files cut into blocks; what the files mean is its maker's
// business. docs/formats/backup.md gives the bytes.
//
// Invariants:
//   - An object is written once and never changed.
//   - A backup exists from the moment that its summary does, which is written last
//     and deleted first. Whatever is interrupted leaves only unreferenced objects.
//   - Everything but a key is sealed to its object's name and its offset there.
//   - Nothing is listed, read or finished unless the key is still in the bucket.
package repo

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	json "github.com/go-json-experiment/json/v1"
)

// The directories of a repository.
const (
	keysDir    = "keys"
	backupsDir = "backups"
	dataDir    = "data"
	leasesDir  = "leases"
	logsDir    = "logs"
	notesDir   = "notes"
)

// ErrNoRepository means that a bucket holds no repository.
var ErrNoRepository = errors.New("there is no backup repository")

// Options say how a repository is opened.
type Options struct {
	Passphrase string
	// Create makes the repository if the bucket has none.
	Create bool
	// Retention, if not zero, locks each object for so long from its writing.
	Retention time.Duration
	// Now is time.Now by default.
	Now func() time.Time
	// Progress, if set, is told how long operations are getting on.
	Progress Progress
	// Deleted also shows what a deletion hides in a [Versioned] bucket, pruned backups included.
	Deleted bool
	// Overwritten, if set, is told each time that an object is read from an earlier version.
	Overwritten func(object string)
	// OpenMirror, if set, lets [Repository.Status] look at the places that were copied to.
	OpenMirror func(place string) (Bucket, error)
}

// A Progress is told how many bytes of a stage of work are done. Either number is zero if it is not known.
type Progress func(stage string, done, total int64)

// A Repository is an open repository. It is safe for concurrent use, also by several processes.
type Repository struct {
	bucket  Bucket
	options Options
	master  []byte
	key     keyObject
}

// Open unlocks the repository in a bucket.
func Open(ctx context.Context, bucket Bucket, options Options) (*Repository, error) {
	r := newRepository(bucket, options)
	if options.Passphrase == "" {
		return nil, errors.New("the passphrase is empty")
	}
	if _, versioned := bucket.(Versioned); options.Deleted && !versioned {
		return nil, fmt.Errorf("%s keeps nothing that is deleted: only an S3 bucket with versions does", bucket)
	}
	err := r.unlock(ctx)
	if errors.Is(err, ErrNoRepository) && options.Create {
		err = r.found(ctx)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

func newRepository(bucket Bucket, options Options) *Repository {
	if options.Now == nil {
		options.Now = time.Now
	}
	if options.Progress == nil {
		options.Progress = func(string, int64, int64) {}
	}
	if options.Overwritten == nil {
		options.Overwritten = func(string) {}
	}
	return &Repository{bucket: bucket, options: options}
}

func (r *Repository) String() string { return r.bucket.String() }

// Progress reports on work that an engine does for itself.
func (r *Repository) Progress(stage string, done, total int64) {
	r.options.Progress(stage, done, total)
}

func (r *Repository) now() time.Time { return r.options.Now().UTC() }

// lockedUntil returns the end of the retention of an object written now, or zero.
func (r *Repository) lockedUntil() time.Time {
	if r.options.Retention == 0 {
		return time.Time{}
	}
	return r.now().Add(r.options.Retention)
}

func (r *Repository) put(ctx context.Context, name string, data []byte) error {
	if err := r.bucket.Put(ctx, name, data, r.lockedUntil()); err != nil {
		return fmt.Errorf("write %s to %s: %w", name, r, err)
	}
	return nil
}

// ownName matches the base names that a repository gives, and those of half-written packs.
var ownName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[0-9a-f]{12,16}(-[0-9a-z]+)*(\.tmp)?$`) })

// list passes over what others have left in a directory, such as a file manager's index or a ransom note.
func (r *Repository) list(ctx context.Context, dir string) (map[string]int64, error) {
	sizes, err := r.bucket.List(ctx, dir)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", r, err)
	}
	if r.options.Deleted {
		earlier, err := r.earlier(ctx, dir+"/")
		if err != nil {
			return nil, err
		}
		for name, versions := range earlier {
			base := strings.TrimPrefix(name, dir+"/")
			if _, current := sizes[base]; !current {
				sizes[base] = versions[0].Size
			}
		}
	}
	maps.DeleteFunc(sizes, func(name string, _ int64) bool { return !ownName().MatchString(name) })
	return sizes, nil
}

// names returns the sorted base names in a directory.
func (r *Repository) names(ctx context.Context, dir string) ([]string, error) {
	sizes, err := r.list(ctx, dir)
	return slices.Sorted(maps.Keys(sizes)), err
}

// read returns the content of a sealed stretch of an object, or of a whole one if length is zero.
func (r *Repository) read(ctx context.Context, name string, offset, length int64) (content []byte, err error) {
	err = r.fetch(ctx, name, offset, length, func(sealed []byte) (err error) {
		content, err = r.unseal(name, offset, sealed)
		return err
	})
	return content, err
}

func (r *Repository) sealJSON(name string, v any) ([]byte, error) {
	text, err := json.Marshal(v)
	return r.seal(nil, name, compress(text)), err
}

func (r *Repository) putJSON(ctx context.Context, name string, v any) error {
	sealed, err := r.sealJSON(name, v)
	if err != nil {
		return err
	}
	return r.put(ctx, name, sealed)
}

func (r *Repository) readJSON(ctx context.Context, name string, v any) error {
	text, err := r.read(ctx, name, 0, 0)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, v)
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

const idBytes = 6

func newID() string { return hex.EncodeToString(randomBytes(idBytes)) }

// timePrefix starts a base name that sorts by t.
func timePrefix(t time.Time) string { return fmt.Sprintf("%016x", max(0, t.UnixMicro())) }
