package commitlog

import (
	"runtime"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/vfs"
)

// The records of a Buffered log wait in memory, and go to the kernel in one call just before each
// sync. That costs far less than writing through a mapping, whose pages fault anew after every sync.
//
// It also lets appenders run side by side: each claims its stretch of the open buffer with one atomic
// step, and copies its record with no lock held. The log's mutex is taken only to change buffers.

const (
	maxBufferBytes = 256 << 10
	// maxBuffers is how many buffers may be filled between two syncs. Records then go straight to the file.
	maxBuffers = 4
	// maxSpares is how many emptied buffers are kept for reuse.
	maxSpares = maxBuffers

	// sealed, in a buffer's claimed, refuses further claims.
	sealed = 1 << 62
)

// A buffer is a stretch of one segment. Only a segment whose space is reserved gets any:
// otherwise a full disk would show only at the sync, whose failure is final.
type buffer struct {
	file   vfs.ReservedFile
	offset int64    // in the file
	start  Position // in the log
	data   []byte

	claimed, filled atomic.Int64 // bytes
}

func (b *buffer) length() int64 { return b.claimed.Load() &^ sealed }

// append adds a record, unless the buffer is nil, sealed or too full.
func (b *buffer) append(record []byte, sum uint32, synced Position) (end Position, ok bool) {
	size := int64(recordHeaderBytes + len(record))
	at, ok := b.claim(size)
	if !ok {
		return 0, false
	}
	appendRecord(b.data[at:at], record, sum, b.start+Position(at), synced)
	b.filled.Add(size)
	return b.start + Position(at+size), true
}

func (b *buffer) claim(size int64) (at int64, ok bool) {
	for b != nil {
		at = b.claimed.Load()
		if at+size > int64(len(b.data)) {
			break
		}
		if b.claimed.CompareAndSwap(at, at+size) {
			return at, true
		}
	}
	return 0, false
}

// writeOut hands a sealed buffer to the kernel.
func (b *buffer) writeOut() error {
	for b.filled.Load() < b.length() {
		runtime.Gosched() // an appender is in the middle of its copy
	}
	return b.file.WriteReserved(b.data[:b.length()], b.offset)
}

func (l *Log) bufferBytes() int64 { return min(maxBufferBytes, l.segmentBytes) }

// reserved returns a segment if it takes buffers, or else nil.
func (l *Log) reserved(segment vfs.File) vfs.ReservedFile {
	if !l.buffered {
		return nil
	}
	reserved, _ := segment.(vfs.ReservedFile)
	return reserved
}

// offset returns where the log ends in its last segment. The caller holds mu, and has sealed the buffer.
func (l *Log) offset() int64 { return int64(l.End() - l.bases[len(l.bases)-1]) }

// newBuffer returns a buffer that starts at the log's end, or nil if there can be none.
// The caller holds mu, and has sealed the last.
func (l *Log) newBuffer() *buffer {
	segment := l.reserved(l.open[len(l.open)-1])
	if segment == nil || l.err() != nil || l.room == 0 || len(l.unwritten) >= maxBuffers {
		return nil
	}
	var data []byte
	if last := len(l.spares) - 1; last >= 0 {
		data, l.spares = l.spares[last], l.spares[:last]
	} else {
		data = make([]byte, l.bufferBytes())
	}
	return &buffer{file: segment, offset: l.offset(), start: l.End(), data: data[:min(l.room, int64(cap(data)))]}
}

// seal ends the open buffer, if there is one. Until another is opened, the log's end and room
// change only under mu. The caller holds mu.
func (l *Log) seal() {
	b := l.buffer.Load()
	if b == nil {
		return
	}
	length := b.claimed.Or(sealed)
	l.room -= length
	l.end.Add(uint64(length))
	l.buffer.Store(nil)
	if length > 0 {
		l.unwritten = append(l.unwritten, b)
	} else {
		l.recycle(b)
	}
}

// recycle keeps the memory of a buffer that holds nothing unwritten. The caller holds mu.
func (l *Log) recycle(b *buffer) {
	if len(l.spares) < maxSpares {
		l.spares = append(l.spares, b.data)
	}
}

func writeOut(buffers []*buffer) error {
	for _, b := range buffers {
		if err := b.writeOut(); err != nil {
			return err
		}
	}
	return nil
}
