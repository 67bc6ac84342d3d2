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
	if err := s.note(s.checkHeader(ctx), 0, int64(headerBytes)); err != nil {
		return nil, err
	}
	if _, err := s.readFooter(ctx); err != nil {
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

func (s *surveyor) readFrame(ctx context.Context, b *block, at int64) (frameHead, error) {
	buf, err := s.read(ctx, nil, handle{at, frameHeadBytes})
	if err != nil {
		return frameHead{}, err
	}
	head, ok := parseFrameHead(at, buf)
	if !ok {
		return head, s.corrupt(at, errChecksum)
	}
	return head, s.parse(ctx, b, head.handle, head.kind)
}

// nextFrame returns the first offset from at on where a frame seems to start, or the end.
func (s *surveyor) nextFrame(ctx context.Context, at int64) (int64, error) {
	const windowBytes = 64 << 10
	var window []byte
	for ; at+frameOverhead <= s.end; at, window = at+1, window[1:] {
		if len(window) < frameHeadBytes {
			var err error
			if window, err = s.read(ctx, nil, handle{at, uint32(min(windowBytes, s.end-at))}); err != nil {
				return at, err
			}
		}
		if head, ok := parseFrameHead(at, window); ok && head.end() <= s.end {
			return at, nil
		}
	}
	return s.end, nil
}
