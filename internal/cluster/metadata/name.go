package metadata

import (
	"cmp"
	"fmt"
)

// DefaultName is the name of a cluster that has been given none.
const DefaultName = "Anillo"

// Name returns the name by which drivers tell this cluster from others.
func (s *State) Name() string { return cmp.Or(s.GivenName, DefaultName) }

// rename names a cluster once: drivers that know it by one name refuse it under another.
func (s *State) rename(name string) error {
	if s.GivenName != "" {
		return fmt.Errorf("the cluster is already named %q", s.GivenName)
	}
	s.GivenName = name
	return nil
}
