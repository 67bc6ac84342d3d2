//go:build !linux || !(amd64 || arm64)

package vfs

func (f osFile) randomAccess() RandomFile { return opaqueFile{f} }
