package sstable

import (
	"context"
	"errors"

	"github.com/anillodb/anillo/internal/vfs"
)

// Damage is a stretch of a file that cannot be read.
type Damage struct {
	Offset int64  `json:"offset"`
	Length int64  `json:"length"`
	Cause  string `json:"cause"`
}

// Verify checks every byte of a file against its checksums, and lists the damage that it finds.
// It needs neither the file's index nor its metadata.
func Verify(ctx context.Context, fs vfs.FS, path string) ([]Damage, error) {
	return survey(ctx, fs, path, func(*block) {})
}

// survey reads a file from start to end. It calls visit with each sound data block.
func survey(ctx context.Context, fs vfs.FS, path string, visit func(*block)) ([]Damage, error) {
	frames, err := openFrames(fs, path, NewCache(0))
	if err != nil {
		return nil, err
	}
	defer frames.file.Close()
	s := surveyor{frameReader: frames, end: frames.size - footerBytes}
	_, err = s.readHeader(ctx, &s.window, 0)
	if err := s.note(err, 0, int64(headerBytes)); err != nil {
		return nil, err
	}
	if _, err := s.readFooter(ctx, &s.window); err != nil {
		// A file that was cut short has no footer, and may have a block in its place.
		s.end = s.size
		if s.truncated, _ = errors.AsType[*CorruptError](err); s.truncated == nil {
			return nil, err
		}
	}
	err = s.walk(ctx, visit)
	return s.damage, err
}

type surveyor struct {
	frameReader
	end       int64         // of the last frame
	truncated *CorruptError // why there is no footer
	damage    []Damage

	window  window
	scratch scratch
	// dictionary is built from the first data blocks, so that damage to its own block loses nothing.
	dictionary []byte
	sampled    int // how many blocks it has taken in
}

// note records damage, and returns any other error.
func (s *surveyor) note(err error, from, to int64) error {
	corrupt, ok := errors.AsType[*CorruptError](err)
	if !ok {
		return err
	}
	if last := len(s.damage) - 1; last >= 0 && s.damage[last].Offset+s.damage[last].Length >= from {
		s.damage[last].Length = to - s.damage[last].Offset
	} else {
		s.damage = append(s.damage, Damage{Offset: from, Length: to - from, Cause: corrupt.Cause.Error()})
	}
	return nil
}

func (s *surveyor) walk(ctx context.Context, visit func(*block)) error {
	var b block
	for at := int64(headerBytes); at < s.end; {
		if err := ctx.Err(); err != nil {
			return err
		}
		head, err := s.readFrame(ctx, &b, at)
		if err == nil {
			if at = head.end(); head.kind == dataBlock {
				visit(&b)
			}
			continue
		}
		next, searchErr := s.nextFrame(ctx, at+1)
		if err := errors.Join(s.note(err, at, next), searchErr); err != nil {
			return err
		}
		at = next
	}
	if s.truncated != nil {
		return s.note(s.truncated, s.size, s.size)
	}
	return nil
}

// readFrame checks the frame at an offset. If it has a data block, that is left in b.
func (s *surveyor) readFrame(ctx context.Context, b *block, at int64) (frameHead, error) {
	s.window.prefetch(&s.frameReader, at, s.size)
	frame, err := s.window.get(ctx, &s.frameReader, handle{at, frameHeadBytes}, maxWindowBytes)
	if err != nil {
		return frameHead{}, err
	}
	head, ok := parseFrameHead(at, frame)
	if !ok {
		return head, s.corrupt(at, errChecksum)
	}
	frame, err = s.window.get(ctx, &s.frameReader, head.handle, maxWindowBytes)
	if err != nil {
		return head, err
	}
	contents, err := s.decode(&s.scratch, frame, head.handle, head.kind, func() ([]byte, error) {
		if len(s.dictionary) < dictionaryBytes {
			return nil, s.corrupt(at, errNoDictionary)
		}
		return s.dictionary, nil
	})
	if err == nil && !s.parse(b, contents, head.kind) {
		return head, s.corrupt(at, errMalformed)
	}
	return head, err
}

func (s *surveyor) parse(b *block, contents []byte, k kind) bool {
	if k != dataBlock {
		var other block
		ok := other.parse(contents, k)
		if ok && k == dictionaryBlock {
			s.dictionary = other.data
		}
		return ok
	}
	ok := s.scratch.unpacker.unpack(b, contents, selection{})
	if ok && b.number == s.sampled {
		s.dictionary = extendDictionary(s.dictionary, contents)
		s.sampled++
	}
	return ok
}

// nextFrame returns the first offset from at on where a frame seems to start, or the end.
func (s *surveyor) nextFrame(ctx context.Context, at int64) (int64, error) {
	for ; at+frameOverhead <= s.end; at++ {
		b, err := s.window.get(ctx, &s.frameReader, handle{at, frameHeadBytes}, maxWindowBytes)
		if err != nil {
			return at, err
		}
		if head, ok := parseFrameHead(at, b); ok && head.end() <= s.end {
			return at, nil
		}
	}
	return s.end, nil
}
