package sstable

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sync"
)

// copyBytes is how much Copy reads and writes at a time.
const copyBytes = 256 << 10

var copyBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, copyBytes) }}

// Copy copies a whole SSTable, and checks every byte against the checksums that its writer made.
// It unpacks nothing. Damage is a *CorruptError with the given name, and leaves dst with part of the file.
func Copy(dst io.Writer, src io.Reader, name string) error {
	c := checker{in: copyBuffers.Get().(*bufio.Reader), name: name}
	defer copyBuffers.Put(c.in)
	defer c.in.Reset(nil)
	c.in.Reset(io.TeeReader(src, dst))

	if err := c.passSealed(headerBytes); err != nil {
		return err
	}
	for {
		next, err := c.in.Peek(frameOverhead)
		if errors.Is(err, io.EOF) && len(next) == footerBytes {
			return c.passSealed(footerBytes)
		}
		if err != nil {
			return c.failure(err)
		}
		head, ok := parseFrameHead(c.offset, next)
		if !ok {
			return c.corrupt(errChecksum)
		}
		if err := c.passSealed(int(head.length)); err != nil {
			return err
		}
	}
}

// A checker reads a file's parts in order.
type checker struct {
	in     *bufio.Reader
	name   string
	offset int64 // of the next part
}

// passSealed reads past a part that ends with its checksum.
func (c *checker) passSealed(length int) error {
	sum := checksum(c.offset, nil)
	for left := length - checksumBytes; left > 0; {
		some, err := c.in.Peek(min(left, max(c.in.Buffered(), 1)))
		if err != nil {
			return c.failure(err)
		}
		sum = crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), some)
		left -= len(some)
		_, _ = c.in.Discard(len(some)) // they are buffered
	}
	stored, err := c.in.Peek(checksumBytes)
	if err != nil {
		return c.failure(err)
	}
	if binary.BigEndian.Uint32(stored) != sum {
		return c.corrupt(errChecksum)
	}
	c.offset += int64(length)
	_, err = c.in.Discard(checksumBytes)
	return err
}

func (c *checker) failure(err error) error {
	if errors.Is(err, io.EOF) {
		return c.corrupt(errTruncated)
	}
	return err
}

func (c *checker) corrupt(cause error) error {
	return &CorruptError{Path: c.name, Offset: c.offset, Cause: cause}
}
