//go:build !linux

package vfs

import "os"

// reserve leaves the file to grow by plain writes.
func reserve(f *os.File, _ int64) (File, error) { return osFile{f}, nil }
