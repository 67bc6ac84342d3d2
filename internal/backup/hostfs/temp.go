package hostfs

import (
	"errors"
	"fmt"
	"os"
)

// A Temp is a scratch file. Once it is unlinked, its data ends with the process, however that ends.
type Temp struct {
	*os.File
	unlinked bool
}

// NewTemp makes an empty, private file in a folder, or in the system's temporary one if that is empty.
func NewTemp(dir string) (*Temp, error) {
	f, err := os.CreateTemp(dir, "anillo-")
	if err != nil {
		return nil, fmt.Errorf("cannot work in the scratch folder: %w", err)
	}
	return &Temp{File: f}, nil
}

// Unlink takes the file's name away. Windows refuses that for an open file, and leaves it to Close.
func (t *Temp) Unlink() { t.unlinked = os.Remove(t.Name()) == nil }

// Size returns the file's length.
func (t *Temp) Size() (int64, error) {
	info, err := t.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Close frees the file.
func (t *Temp) Close() error {
	err := t.File.Close()
	if !t.unlinked {
		err = errors.Join(err, os.Remove(t.Name()))
	}
	return err
}
