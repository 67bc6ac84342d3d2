package commitlog

import (
	"errors"
	"sync"

	"github.com/anillodb/anillo/internal/vfs"
)

// maxBufferedBytes is how much of a segment may wait in memory for the next sync.
const maxBufferedBytes = 1 << 20

// A bufferedSegment keeps what is written to it in memory, and hands it to the kernel in one call
// just before each sync. That costs far less than writing through a mapping, whose pages fault
// anew after every sync.
type bufferedSegment struct {
	vfs.ReservedFile

	mu       sync.Mutex
	end      int64 // of all that has been written
	buffer   []byte
	bufferAt int64

	spare []byte // belongs to whoever syncs
}

// buffered returns f with a buffer, if its space is reserved: otherwise a full disk would show
// only at the sync, whose failure is final.
func buffered(f vfs.File) vfs.File {
	if reserved, ok := f.(vfs.ReservedFile); ok {
		return &bufferedSegment{ReservedFile: reserved}
	}
	return f
}

// Write must not run beside another Write.
func (s *bufferedSegment) Write(p []byte) (int, error) {
	offset, kept := s.keep(p)
	if kept {
		return len(p), nil
	}
	if err := s.WriteReserved(p, offset); err != nil {
		return 0, err
	}
	return len(p), nil
}

// keep returns where p belongs in the file, and buffers it if it fits and follows what is buffered.
func (s *bufferedSegment) keep(p []byte) (offset int64, kept bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	offset = s.end
	s.end += int64(len(p))
	if len(s.buffer) == 0 {
		s.bufferAt = offset
	}
	if s.bufferAt+int64(len(s.buffer)) != offset || len(s.buffer)+len(p) > maxBufferedBytes {
		return offset, false
	}
	s.buffer = append(s.buffer, p...)
	return offset, true
}

func (s *bufferedSegment) flush() error {
	s.mu.Lock()
	data, offset := s.buffer, s.bufferAt
	s.buffer = s.spare[:0]
	s.mu.Unlock()
	s.spare = data
	if len(data) == 0 {
		return nil
	}
	return s.WriteReserved(data, offset)
}

// Sync must not run beside another Sync, or Close.
func (s *bufferedSegment) Sync() error {
	if err := s.flush(); err != nil {
		return err
	}
	return s.ReservedFile.Sync()
}

func (s *bufferedSegment) Close() error {
	return errors.Join(s.flush(), s.ReservedFile.Close())
}
