package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// seedTimeout is how long a member that is starting waits for its seeds to answer.
	seedTimeout = 500 * time.Millisecond
	// refusalPatience is how long a replacement is refused before it gives up. Seeds learn at
	// different moments that a node is down, and one may have admitted what another refuses.
	refusalPatience = 5 * time.Second
)

// joinBackoff spaces the attempts to join through one seed.
var joinBackoff = wait.Backoff{Delay: 20 * time.Millisecond, MaxDelay: 2 * time.Second}

// application is an empty node's request to be admitted.
type application struct {
	Node    metadata.Node `json:"node"`
	Replace string        `json:"replace,omitempty"`
	// MaxLevel is checked again here, since the level may have risen after the handshake.
	MaxLevel metadata.Level `json:"max_level,omitempty"`
	// ClusterName is sent only by a node that was given one.
	ClusterName string `json:"cluster_name,omitempty"`
}

// admission answers an application with the metadata, or with a refusal.
type admission struct {
	State   []byte            `json:"state,omitempty"`
	Refusal transport.Refusal `json:"refusal,omitempty"`
}

// seekAdmission applies to all seeds at once, and to each again and again, until one admits or
// refuses the node. The seeds may include nodes that are not members yet.
func seekAdmission(ctx context.Context, cfg Config, a application) (*metadata.State, error) {
	guest, err := transport.New(transport.Config{
		Self: transport.Identity{Address: cfg.Address, MaxLevel: cfg.maxLevel}, Dial: cfg.Dial, Secret: cfg.Secret, Logger: cfg.Logger,
	})
	if err != nil {
		return nil, err
	}
	defer guest.Close()
	var applicants sync.WaitGroup
	defer applicants.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	answers := make(chan admission, len(cfg.Join))
	began := time.Now()
	for _, seed := range cfg.seeds() {
		attempt := func() error {
			answer, err := apply(ctx, guest, seed, a)
			if answer.Refusal != "" && a.Replace != "" && time.Since(began) < refusalPatience {
				return answer.Refusal
			}
			if err == nil {
				answers <- answer
			}
			return err
		}
		warn := func(err error) { cfg.Logger.Warn("cannot join yet, and will keep trying", "seed", seed, "reason", err) }
		applicants.Go(func() { _ = joinBackoff.RetryAndWarn(ctx, attempt, warn) }) // it fails only once ctx has ended
	}
	select {
	case answer := <-answers:
		if answer.Refusal != "" {
			return nil, fmt.Errorf("cannot join: %w", answer.Refusal)
		}
		return metadata.DecodeState(answer.State)
	case <-ctx.Done():
		return nil, fmt.Errorf("none of %s admitted this node: %w", strings.Join(cfg.seeds(), ", "), ctx.Err())
	}
}

// apply asks one seed once. An error means that it is worth asking again.
func apply(ctx context.Context, guest *transport.Transport, seed string, a application) (answer admission, err error) {
	request, err := json.Marshal(a)
	if err != nil {
		return answer, err
	}
	ctx, cancel := context.WithTimeout(ctx, updateTimeout)
	defer cancel()
	reply, err := guest.Ask(ctx, seed, transport.Message{Verb: transport.Admit, Payload: request})
	if errors.As(err, new(transport.Refusal)) {
		return admission{Refusal: transport.Refusal(err.Error())}, nil
	} else if err != nil {
		return answer, err
	}
	return answer, json.Unmarshal(reply, &answer)
}

func (c *Cluster) handleAdmit(ctx context.Context, req transport.Request, _ []byte) ([]byte, error) {
	var a application
	if err := json.Unmarshal(req.Payload, &a); err != nil {
		return nil, err
	}
	err := c.Update(ctx, func(s *metadata.State) (metadata.Change, error) { return c.admit(s, a) })
	if rejection, ok := errors.AsType[*Rejection](err); ok {
		return json.Marshal(admission{Refusal: transport.Refusal(rejection.Error())})
	}
	if err != nil {
		return nil, err
	}
	state, err := c.State().Encode()
	if err != nil {
		return nil, err
	}
	return json.Marshal(admission{State: state})
}

func (c *Cluster) admit(s *metadata.State, a application) (metadata.Change, error) {
	if refusal := transport.CheckLevel(a.Node.Address, a.MaxLevel, s.Level()); refusal != "" {
		return metadata.Change{}, &Rejection{refusal}
	}
	if err := refuseName(s, a.ClusterName); err != nil {
		return metadata.Change{}, &Rejection{err}
	}
	if s.Host(a.Node.HostID) != nil {
		return metadata.Change{}, nil
	}
	if a.Replace != "" {
		old, err := Find(s, a.Replace)
		if err != nil {
			return metadata.Change{}, err
		}
		if c.Alive(old.ID) {
			return metadata.Change{}, rejectf("%s is still up, and can be replaced only when it is down", old)
		}
		a.Node.Replaces = old.ID
	}
	return metadata.Change{Topology: metadata.Topology{Register: &a.Node}}, nil
}

// greetSeeds tells the seeds where this node is now, and learns where they are, which is how members
// find each other when all have new addresses. It fails if those that answer all refuse it.
func (c *Cluster) greetSeeds() error {
	ctx, cancel := context.WithTimeout(c.ctx, seedTimeout)
	defer cancel()
	seeds := c.cfg.seeds()
	results := make([]error, len(seeds))
	var greetings sync.WaitGroup
	for i, seed := range seeds {
		greetings.Go(func() { _, results[i] = c.transport.Ask(ctx, seed, transport.Message{Verb: verbPing}) })
	}
	greetings.Wait()
	refused := slices.IndexFunc(results, func(err error) bool { return errors.As(err, new(transport.Refusal)) })
	if refused < 0 || slices.Contains(results, nil) {
		return nil
	}
	return fmt.Errorf("cannot join: %w", results[refused])
}

// readdress records this node's addresses, if they are new.
func (c *Cluster) readdress(ctx context.Context) error {
	return c.Update(ctx, func(s *metadata.State) (metadata.Change, error) {
		if me := s.Node(c.Self()); me == nil || me.Address == c.cfg.Address && me.CQLAddress == c.cfg.CQLAddress {
			return metadata.Change{}, nil
		}
		now := &metadata.Node{ID: c.Self(), Address: c.cfg.Address, CQLAddress: c.cfg.CQLAddress}
		return metadata.Change{Topology: metadata.Topology{Readdress: now}}, nil
	})
}
