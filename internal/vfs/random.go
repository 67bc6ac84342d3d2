package vfs

// A RandomFile is read at scattered places, by a reader that must know when it would wait for the
// disk. The system reads no more of it than is asked for. No call may run beside Close.
type RandomFile interface {
	File
	// TryReadAt fills p if the bytes are in memory, and reports whether it did. If not, it may
	// start to fetch them. Errors are left for ReadAt to find.
	TryReadAt(p []byte, offset int64) bool
	// Prefetch advises that a stretch will soon be read.
	Prefetch(offset, length int64)
}

// RandomAccess takes over a file that was opened for reading. Where nothing tells what is in memory,
// as under [Intercept], every read counts as one from the disk.
func RandomAccess(f File) RandomFile {
	switch f := f.(type) {
	case osFile:
		return f.randomAccess()
	case *memFile:
		return residentFile{f}
	}
	return opaqueFile{f}
}

// An opaqueFile cannot tell what is in memory.
type opaqueFile struct{ File }

func (opaqueFile) TryReadAt([]byte, int64) bool { return false }
func (opaqueFile) Prefetch(_, _ int64)          {}

// A residentFile is all in memory.
type residentFile struct{ File }

func (f residentFile) TryReadAt(p []byte, offset int64) bool {
	n, _ := f.ReadAt(p, offset)
	return n == len(p)
}

func (residentFile) Prefetch(_, _ int64) {}
