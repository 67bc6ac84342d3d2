package sstable

import (
	"errors"
	"fmt"
)

// CorruptError reports damage to a file.
type CorruptError struct {
	Path   string
	Offset int64 // where the damaged block starts
	Cause  error
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("SSTable %s is damaged at byte %d: %v", e.Path, e.Offset, e.Cause)
}

func (e *CorruptError) Unwrap() error { return e.Cause }

// VersionError reports a file that a newer Anillo wrote.
type VersionError struct {
	Path    string
	Version uint16
}

func (e *VersionError) Error() string {
	return fmt.Sprintf("SSTable %s has format version %d, but this Anillo reads versions up to %d: upgrade it",
		e.Path, e.Version, latestVersion)
}

var (
	errChecksum     = errors.New("checksum mismatch")
	errTruncated    = errors.New("the file ends too soon")
	errMalformed    = errors.New("malformed block")
	errNoDictionary = errors.New("both copies of the dictionary are damaged")
)
