package commitlog

import (
	"errors"
	"io"
	"slices"
)

// Read passes to visit the records between two positions, with the position of
// each one's end, until visit returns false or a segment ends. It returns the
// stretch that it covered, which starts after from if that has been discarded.
// The caller keeps the stretch from being discarded meanwhile.
func (l *Log) Read(from, to Position, visit func(end Position, record []byte) bool) (start, end Position, err error) {
	l.mu.Lock()
	bases := slices.Clone(l.bases)
	l.mu.Unlock()
	if len(bases) == 0 || to <= bases[0] {
		return to, to, nil
	}
	start = max(from, bases[0])
	next, _ := slices.BinarySearch(bases, start+1)
	if next < len(bases) {
		to = min(to, bases[next])
	}
	base := bases[next-1]
	end = max(start, base+segmentHeaderBytes)
	if end >= to {
		return start, max(start, to), nil
	}
	f, err := l.fs.Open(segmentPath(l.dir, base))
	if err != nil {
		return 0, 0, err
	}
	defer f.Close()
	data := make([]byte, to-end)
	if _, err := f.ReadAt(data, int64(end-base)); err != nil && !errors.Is(err, io.EOF) {
		return 0, 0, err
	}
	for more := true; more && len(data) > 0; {
		record, _, ok := parseRecord(data, end)
		if !ok {
			return 0, 0, &CorruptError{Path: segmentPath(l.dir, base), Offset: int64(end - base)}
		}
		size := recordHeaderBytes + len(record)
		data, end = data[size:], end+Position(size)
		more = len(record) == 0 || visit(end, record)
	}
	return start, end, nil
}
