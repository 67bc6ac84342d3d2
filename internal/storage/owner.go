package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/anillodb/anillo/internal/vfs"
)

// ErrForeign means that a data directory was written by another node than the one that opens it.
var ErrForeign = errors.New("the data is another node's")

// claim checks that the directory is its owner's, before anything in it is changed, and names the owner if it has none.
func (s *Store) claim() error {
	if s.cfg.Owner == "" {
		return nil
	}
	text, err := vfs.ReadFile(s.cfg.FS, s.path(ownerName))
	owner := strings.TrimSpace(string(text))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		// A node whose disk is full must still start. A later start names the owner.
		if err := vfs.WriteFile(s.cfg.FS, s.path(ownerName), []byte(s.cfg.Owner+"\n")); !vfs.IsFull(err) {
			return err
		}
		return nil
	case err != nil || owner == s.cfg.Owner:
		return err
	}
	return fmt.Errorf("%w: %s belongs to %s, and the metadata beside it to %s. Put back the two folders that belong together, or empty both",
		ErrForeign, s.cfg.Dir, owner, s.cfg.Owner)
}
