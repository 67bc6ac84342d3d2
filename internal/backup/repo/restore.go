package repo

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/vfs"
)

// A Reader gives back what a backup was made of.
type Reader struct {
	*Backup
	repository *Repository
	index      *index
}

// Read loads the indexes of a backup's chain. If this or [Reader.Extract] fails,
// [Repository.Explain] says what is left.
func (r *Repository) Read(ctx context.Context, b *Backup) (*Reader, error) {
	if b.Broken != nil {
		return nil, b.Broken
	}
	if err := r.checkKey(ctx); err != nil {
		return nil, err
	}
	x, err := r.loadChain(ctx, b.Chain())
	if err != nil {
		return nil, err
	}
	return &Reader{Backup: b, repository: r, index: x}, nil
}

// Repository returns the repository that the backup is in.
func (r *Reader) Repository() *Repository { return r.repository }

// Contents decodes the snapshot's Contents into v.
func (r *Reader) Contents(v any) error { return json.Unmarshal(r.index.Contents, v) }

// Progress reports on work that an engine does with the backup.
func (r *Reader) Progress(stage string, done, total int64) { r.repository.Progress(stage, done, total) }

// Stream writes one file to w. Every block is checked against the hash that was recorded for it.
func (r *Reader) Stream(ctx context.Context, name string, w io.Writer) error {
	f := r.index.byName()[name]
	if f == nil {
		return fmt.Errorf("backup %s has no file %s", r.ID, name)
	}
	progress := r.repository.newMeter("Fetching", f.Size)
	return inOrder(ctx, f.chunks(), r.repository.assemble, func(_ chunk, data []byte) error {
		progress.add(int64(len(data)))
		_, err := w.Write(data)
		return err
	})
}

// Extract is Stream for each file that paths names. It writes it to its path, and syncs it.
func (r *Reader) Extract(ctx context.Context, fs vfs.FS, paths map[string]string) (err error) {
	var chunks []chunk
	progress := r.repository.newMeter("Fetching", 0)
	for _, f := range r.index.Files {
		if paths[f.Name] != "" {
			chunks, progress.total = append(chunks, f.chunks()...), progress.total+f.Size
		}
	}
	var out vfs.File
	err = inOrder(ctx, chunks, r.repository.assemble, func(c chunk, data []byte) (err error) {
		if c.start == 0 {
			if out, err = fs.Create(paths[c.file.Name]); err != nil {
				return err
			}
		}
		progress.add(int64(len(data)))
		if _, err = out.Write(data); err == nil && c.end == c.file.Size {
			err, out = errors.Join(out.Sync(), out.Close()), nil
		}
		return err
	})
	if out != nil {
		err = errors.Join(err, out.Close())
	}
	return err
}

// assemble gathers a chunk from the frames that hold its blocks.
func (r *Repository) assemble(ctx context.Context, c chunk) ([]byte, error) {
	size := c.file.BlockSize
	blocks := c.file.blocks[c.start/size : (c.end+size-1)/size]
	var data []byte
	var seen []*frame
	for _, first := range blocks {
		fr := first.frame
		if slices.Contains(seen, fr) {
			continue
		}
		seen = append(seen, fr)
		content, err := r.read(ctx, packName(fr.backup, fr.Pack), fr.Offset, fr.Length)
		if err != nil {
			return nil, err
		}
		if data == nil {
			// A frame that has the whole chunk needs no copy: only blocks that later ones replace are overwritten.
			if data = content; len(fr.Blocks) != len(blocks) || int64(len(data)) != c.end-c.start {
				data = make([]byte, c.end-c.start)
			}
		}
		for i, b := range blocks {
			if b.frame != fr {
				continue
			}
			to := data[int64(i)*size : min(int64(i+1)*size, int64(len(data)))]
			if copy(to, content[int64(b.slot)*size:]); sha256.Sum256(to) != b.hash() {
				return nil, &Damage{Object: packName(fr.backup, fr.Pack)}
			}
		}
	}
	return data, nil
}
