package repo

import (
	"context"
	"crypto/sha256"
	"fmt"

	json "github.com/go-json-experiment/json/v1"
)

// chunkBytes is the stretch of a file whose changed blocks are compressed and
// sealed together. It is also the largest block.
const chunkBytes = 1 << 20

// An index lists every file of a backup, and the blocks that the backup itself holds.
type index struct {
	Contents json.RawMessage `json:"contents"`
	Files    []*indexedFile  `json:"files"`
}

type indexedFile struct {
	Name      string `json:"name"`
	Size      int64  `json:"size"`
	BlockSize int64  `json:"block_size"`
	Version   string `json:"version,omitempty"`
	// Digest is the SHA-256 of the hashes of all the file's blocks, wherever they are.
	Digest []byte   `json:"digest"`
	Frames []*frame `json:"frames,omitempty"`

	blocks []block // set by resolve
}

// A frame is blocks of one chunk, sealed in a pack.
type frame struct {
	Pack   int     `json:"pack"`
	Offset int64   `json:"offset"`
	Length int64   `json:"length"`
	Blocks []int64 `json:"blocks"` // their numbers in the file
	Hashes []byte  `json:"hashes"`

	backup string
}

// A block is the place of the latest version of a block.
type block struct {
	frame *frame
	slot  int
}

func (b block) hash() [sha256.Size]byte {
	return [sha256.Size]byte(b.frame.Hashes[b.slot*sha256.Size:])
}

// resolve works out where each block is: in the file's own frames, or where it
// was in the parent backup. It returns the digest of the outcome.
func (f *indexedFile) resolve(backup string, parent *indexedFile) (digest []byte) {
	f.blocks = make([]block, (f.Size+f.BlockSize-1)/f.BlockSize)
	if parent != nil {
		copy(f.blocks, parent.blocks)
	}
	for _, fr := range f.Frames {
		fr.backup = backup
		for slot, n := range fr.Blocks {
			f.blocks[n] = block{fr, slot}
		}
	}
	sum := sha256.New()
	for _, b := range f.blocks {
		if b.frame == nil {
			return nil
		}
		sum.Write(b.frame.Hashes[b.slot*sha256.Size:][:sha256.Size])
	}
	return sum.Sum(nil)
}

// loadChain returns the index of the last backup of a chain, with its files resolved.
func (r *Repository) loadChain(ctx context.Context, chain []string) (*index, error) {
	last := new(index)
	err := inOrder(ctx, chain, r.readIndex, func(id string, x *index) error {
		parents := last.byName()
		for _, f := range x.Files {
			if string(f.resolve(id, parents[f.Name])) != string(f.Digest) {
				return fmt.Errorf("the blocks of %s do not add up to the file that was backed up: %w", f.Name, &Damage{Object: indexName(id)})
			}
		}
		last = x
		return nil
	})
	return last, err
}

func (r *Repository) readIndex(ctx context.Context, id string) (*index, error) {
	x := new(index)
	return x, r.readJSON(ctx, indexName(id), x)
}

func (x *index) byName() map[string]*indexedFile {
	files := make(map[string]*indexedFile, len(x.Files))
	for _, f := range x.Files {
		files[f.Name] = f
	}
	return files
}

// A chunk is the bytes of a file from start to end.
type chunk struct {
	file       *indexedFile
	start, end int64
}

// chunks cuts the file. An empty one has one empty chunk.
func (f *indexedFile) chunks() (all []chunk) {
	for start := int64(0); start < max(f.Size, 1); start += chunkBytes {
		all = append(all, chunk{f, start, min(start+chunkBytes, f.Size)})
	}
	return all
}
