package hostfs

import "io/fs"

// chownLike does nothing: on Windows a file takes its access rights from its folder.
func chownLike(string, fs.FileInfo) error { return nil }
