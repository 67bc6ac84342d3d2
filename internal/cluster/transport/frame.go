package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"

	"github.com/anillodb/anillo/internal/inline"
)

// protocolVersion is in every frame. See docs/formats/peer.md.
const protocolVersion = 1

const (
	// MaxPayload is the size of the largest request or reply.
	MaxPayload = 256 << 20

	lengthBytes = 4
	headerBytes = lengthBytes + 4 + 3 + 8 + 8

	// A connection's buffers start small and grow with its traffic: most of a large cluster's are idle.
	minBuffer = 2 << 10
	maxBuffer = 256 << 10
)

type kind uint8

const (
	kindHandshake kind = iota
	kindRequest
	kindOneWay
	kindReply
	kindError
)

type frame struct {
	kind    kind
	verb    Verb
	id      uint64
	epoch   uint64
	payload []byte
}

var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

func (f *frame) appendTo(dst []byte) []byte {
	start := len(dst)
	dst = binary.BigEndian.AppendUint32(dst, uint32(headerBytes-lengthBytes+len(f.payload)))
	dst = append(dst, 0, 0, 0, 0, protocolVersion, byte(f.kind), byte(f.verb))
	dst = binary.BigEndian.AppendUint64(dst, f.id)
	dst = binary.BigEndian.AppendUint64(dst, f.epoch)
	dst = append(dst, f.payload...)
	binary.BigEndian.PutUint32(dst[start+4:], crc32.Checksum(dst[start+8:], castagnoli()))
	return dst
}

// frameSize returns the size of the frame that starts with the length bytes at the front of b.
func frameSize(b []byte, maxPayload int) (int, error) {
	size := lengthBytes + int64(binary.BigEndian.Uint32(b))
	if size < headerBytes || size > int64(headerBytes+maxPayload) {
		return 0, errors.New("it does not speak Anillo's peer protocol: is this the peer port?")
	}
	return int(size), nil
}

func parseFrame(b []byte) (frame, error) {
	if binary.BigEndian.Uint32(b[4:]) != crc32.Checksum(b[8:], castagnoli()) {
		return frame{}, errors.New("a message does not match its checksum")
	}
	if b[8] != protocolVersion {
		return frame{}, fmt.Errorf("it speaks version %d of the peer protocol and this node version %d", b[8], protocolVersion)
	}
	return frame{
		kind: kind(b[9]), verb: Verb(b[10]),
		id: binary.BigEndian.Uint64(b[11:]), epoch: binary.BigEndian.Uint64(b[19:]),
		payload: b[headerBytes:len(b):len(b)],
	}, nil
}

// frameReader reads many frames with each system call.
type frameReader struct {
	from       io.Reader
	buf        []byte
	start, end int
	// lent is set while a handler that has left the reader may hold a payload in buf.
	lent bool
	// beforeRead, if set, runs whenever the frames in hand are used up.
	beforeRead func()
	// batch, if set, has begun for as long as more than one frame is in hand.
	batch    *inline.Batch
	batching bool
}

// next returns a frame whose payload is valid until the next call, or for good if lent is then set.
func (r *frameReader) next() (frame, error) {
	if err := r.fill(lengthBytes); err != nil {
		return frame{}, err
	}
	size, err := frameSize(r.buf[r.start:], MaxPayload)
	if err == nil {
		err = r.fill(size)
	}
	if err != nil {
		return frame{}, err
	}
	r.start += size
	if r.batch != nil && !r.batching && r.start < r.end {
		r.batching = true
		r.batch.Begin()
	}
	return parseFrame(r.buf[r.start-size : r.start])
}

func (r *frameReader) endBatch() {
	if r.batching {
		r.batching = false
		r.batch.End()
	}
}

// fill reads until n bytes are in hand.
func (r *frameReader) fill(n int) error {
	if r.end-r.start >= n {
		return nil
	}
	r.endBatch()
	if r.beforeRead != nil {
		r.beforeRead()
	}
	r.makeRoom(n)
	read, err := io.ReadAtLeast(r.from, r.buf[r.end:], n-(r.end-r.start))
	r.end += read
	return err
}

func (r *frameReader) makeRoom(n int) {
	if r.lent && len(r.buf)-r.start >= max(n, minBuffer) {
		return
	}
	size := len(r.buf)
	if r.end == size {
		size *= 2
	}
	held := r.buf[r.start:r.end]
	size = max(n, minBuffer, min(size, maxBuffer))
	if r.lent || size != len(r.buf) {
		r.buf, r.lent = make([]byte, size), false
	}
	r.start, r.end = 0, copy(r.buf, held)
}
