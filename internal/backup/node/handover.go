package node

import (
	"context"
	"errors"
	"fmt"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
)

// handoverRounds is how many rounds a node asks for: one to archive its log, and one that says so.
const handoverRounds = 2

// WithHandover returns a node's data such that the node does not leave the cluster before its log is archived. From feature
// level 5 its rows go to their new replicas as files, so the archive has their last writes from no other log.
func (s *Service) WithHandover(data cluster.Data) cluster.Data {
	return archivedData{Data: data, service: s}
}

type archivedData struct {
	cluster.Data
	service *Service
}

func (d archivedData) Handover(ctx context.Context) error {
	if err := d.Data.Handover(ctx); err != nil {
		return err
	}
	if err := d.service.awaitArchived(ctx); err != nil {
		return fmt.Errorf("the node's commit log must be archived before it leaves: %w", err)
	}
	return nil
}

func (s *Service) awaitArchived(ctx context.Context) error {
	if !s.cfg.Cluster.State().Speaks(metadata.Level5) || s.leader(ctx, archives) == 0 {
		return nil
	}
	// The first attempt sets the goal, so that a slow archiver reaches it in the end. The node has no more writes to take.
	s.handoverTail.CompareAndSwap(0, uint64(s.store.Tail()))
	for rounds := 0; s.archivedTo.Load() < s.handoverTail.Load(); rounds++ {
		if rounds == handoverRounds {
			return errors.New("the archiving node has passed it over")
		}
		if _, err := s.ArchiveNow(ctx); err != nil {
			return err
		}
	}
	return nil
}
