package cluster

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cluster/clock"
	"github.com/anillodb/anillo/internal/cluster/gossip"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/metalog"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
)

// Open reads the node's metadata. An empty node founds a cluster, or waits until one admits it or
// ctx ends. The node answers no peer until [Cluster.Start].
func Open(ctx context.Context, cfg Config) (c *Cluster, err error) {
	defer func() {
		if err != nil && cfg.Listener != nil {
			_ = cfg.Listener.Close() // nothing is lost with a listener
		}
	}()
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	journal, err := metalog.OpenJournal(cfg.FS, cfg.Dir)
	if err != nil {
		return nil, err
	}
	c = &Cluster{cfg: cfg, removed: make(chan struct{})}
	c.failure, c.fail = context.WithCancelCause(context.Background())
	c.clock = clock.New(cfg.WallClock)
	c.peers = map[ring.NodeID]*peer{}
	c.run = c.random()
	c.standings.Store(new(map[ring.NodeID]standing))
	c.progress.Store(new(progress))
	c.restarted = journal.Member()
	if !c.restarted {
		err = enrol(ctx, cfg, journal)
	}
	if err == nil {
		c.log, err = journal.Start(metalog.Config{
			Send: c.sendRaft, Alive: c.peerAlive, Publishing: c.publishing, Changed: c.changed, Logger: cfg.Logger,
		})
	}
	if err != nil {
		return nil, errors.Join(err, journal.Close())
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	if err := c.connect(ctx); err != nil {
		c.cancel()
		return nil, errors.Join(err, c.log.Close())
	}
	return c, nil
}

func (cfg *Config) complete() error {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	if cfg.Rand == nil {
		cfg.Rand = rand.Reader
	}
	if cfg.WallClock == nil {
		cfg.WallClock = time.Now
	}
	if cfg.Dial == nil {
		cfg.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	cfg.maxLevel = cmp.Or(cfg.maxLevel, metadata.MaxLevel)
	if cfg.HoldLevel < 0 || cfg.HoldLevel > cfg.maxLevel {
		return fmt.Errorf("--hold-level must be from 1 to %d, the highest feature level that this binary speaks", cfg.maxLevel)
	}
	if err := cfg.checkName(); err != nil {
		return err
	}
	if cfg.Listener == nil {
		if len(cfg.Join) > 0 {
			return errNoPeerPort
		}
		return nil
	}
	cfg.Address = cmp.Or(cfg.Address, cfg.Listener.Addr().String())
	if tcp, ok := cfg.Listener.Addr().(*net.TCPAddr); ok && !tcp.IP.IsLoopback() && cfg.Secret == "" {
		return errNoPeerPort
	}
	return nil
}

var errNoPeerPort = errors.New("a node with peers needs its peer port, which opens off loopback only with a cluster secret: " +
	"give every node the same one")

// seeds returns the join list without this node: every node may be given the same.
func (cfg *Config) seeds() []string {
	return slices.DeleteFunc(slices.Clone(cfg.Join), func(seed string) bool { return seed == cfg.Address })
}

// describe returns this node as the configuration has it.
func (cfg *Config) describe(hostID uuid.UUID) metadata.Node {
	return metadata.Node{
		HostID: hostID, Address: cfg.Address, CQLAddress: cfg.CQLAddress,
		DC: cmp.Or(cfg.DC, DefaultDC), Rack: cmp.Or(cfg.Rack, DefaultRack),
	}
}

// enrol makes an empty node a member of a cluster, new or old.
func enrol(ctx context.Context, cfg Config, journal *metalog.Journal) error {
	hostID, err := uuid.NewRandomFromReader(cfg.Rand)
	switch {
	case err != nil:
		return err
	case cfg.Replace != "" && (cfg.Found || len(cfg.Join) == 0):
		return errors.New("--replace needs --join, and cannot go with --found")
	case cfg.Found || len(cfg.Join) == 0 && cfg.Secret == "":
		clusterID, err := uuid.NewRandomFromReader(cfg.Rand)
		if err != nil {
			return err
		}
		founder := cfg.describe(hostID)
		founder.Tokens = ring.New(nil).Allocate(founder.Member())
		first := metadata.Found(clusterID, founder).Raised(cfg.wantedLevel())
		first.GivenName = cfg.Name
		return journal.Found(first)
	case len(cfg.seeds()) == 0:
		return errors.New("this node is empty: start it with --join and another node's address to enter a cluster, or with --found to begin one")
	case journal.HostID() == uuid.Nil:
		if err := journal.Name(hostID); err != nil {
			return err
		}
	}
	s, err := seekAdmission(ctx, cfg, application{
		Node: cfg.describe(journal.HostID()), Replace: cfg.Replace, MaxLevel: cfg.maxLevel, ClusterName: cfg.Name,
	})
	if err != nil {
		return err
	}
	return journal.Join(s)
}

// connect checks the configuration against the saved metadata, and prepares the transport.
func (c *Cluster) connect(ctx context.Context) (err error) {
	s := c.State()
	me := s.Node(c.Self())
	c.me.Store(me)
	c.openedEpoch = s.Epoch
	if cmp.Or(c.cfg.DC, me.DC) != me.DC || cmp.Or(c.cfg.Rack, me.Rack) != me.Rack {
		return fmt.Errorf("a node cannot move to another datacenter or rack: start it with --dc %s --rack %s", me.DC, me.Rack)
	}
	if err := refuseName(s, c.cfg.Name); err != nil && s.GivenName != "" {
		return err
	}
	if c.cfg.Listener == nil && len(s.Nodes) > 1 {
		return errNoPeerPort
	}
	c.transport, err = transport.New(transport.Config{
		Self:      transport.Identity{Cluster: s.ClusterID, Node: me.ID, Address: c.cfg.Address, MaxLevel: c.cfg.maxLevel},
		Directory: directory{c}, TooOld: c.fail, Dial: c.cfg.Dial, Secret: c.cfg.Secret, Logger: c.cfg.Logger,
	})
	if err != nil {
		return err
	}
	c.transport.Handle(transport.Admit, c.handleAdmit)
	c.transport.Handle(verbRaft, c.handleRaft)
	c.transport.Handle(verbFetch, c.handleFetch)
	c.transport.Handle(verbPing, handlePing)
	c.transport.Handle(verbStep, c.handleStep)
	c.transport.Handle(verbReport, c.handleReport)
	c.transport.Handle(verbHeartbeat, c.handleHeartbeat)
	if c.cfg.Liveness == nil {
		c.cfg.Liveness = gossip.NewSWIM(c.transport, verbGossip, c.cfg.Logger)
	}
	c.trustClock(s)
	if len(s.Nodes) > 1 {
		c.condition.Store(uint32(Out))
	}
	if len(s.Nodes) == 1 && c.log.Roles().Leader == me.ID {
		if err := c.readdress(ctx); err != nil {
			return err
		}
		// Nothing depends on the level having risen, and a node with a full disk must still start.
		if err := c.raiseLevel(ctx); err != nil {
			c.cfg.Logger.Warn("the feature level could not be raised yet", "error", err)
		} else if err := c.nameCluster(ctx); err != nil {
			c.cfg.Logger.Warn("the cluster could not be named yet", "error", err)
		}
	}
	c.checkHold()
	return nil
}

// Start checks that the node has forgotten nothing, opens the peer port, finds out which peers are
// up, and begins to take part in moves.
func (c *Cluster) Start(data Data) error {
	c.data = data
	if err := c.checkStore(c.ctx); err != nil {
		return err
	}
	if c.State().Speaks(metadata.Level2) {
		_ = c.incarnate(c.ctx) // a node with a full disk must still start, and tries again later
	}
	c.started.Store(true)
	if c.cfg.Listener != nil {
		if err := c.meetPeers(); err != nil {
			return err
		}
	}
	c.setServing(true)
	if c.State().Speaks(metadata.Level2) {
		// When Start returns, the peers that answer have this node as up.
		c.beatAll(introductionTimeout, c.peerAlive)
	}
	c.tasks.Go(c.keepWitnessing)
	c.tasks.Go(func() { c.takePart(data) })
	c.tasks.Go(c.drive)
	c.tasks.Go(c.keepRaisingLevel)
	c.tasks.Go(c.keepNaming)
	return nil
}

func (c *Cluster) meetPeers() error {
	c.transport.Serve(c.cfg.Listener)
	if err := c.greetSeeds(); err != nil {
		return err
	}
	informed := make(chan struct{})
	c.tasks.Go(func() { c.watchPeers(informed) })
	if s := c.State(); len(s.Nodes) > 1 {
		if !s.Speaks(metadata.Level2) {
			// The folder may be a copy from before the level rose.
			<-informed
			c.announce(c.ctx, s)
		}
		s = c.State()
		if s.Speaks(metadata.Level2) {
			c.beatAll(introductionTimeout, func(id ring.NodeID) bool { return s.Node(id) != nil && !s.Node(id).Lost() })
			c.compareClocks()
		}
		<-informed
	}
	c.tasks.Go(c.keepInTouch)
	c.tasks.Go(c.probePeers)
	c.tasks.Go(c.watchHealth)
	return c.Err()
}

func (c *Cluster) sendRaft(to ring.NodeID, message []byte) error {
	if !c.started.Load() || !c.mayVoteWith(to) {
		return transport.ErrUnreachable
	}
	return c.transport.Send(transport.Message{To: to, Verb: verbRaft, Payload: message})
}

func (c *Cluster) handleRaft(_ context.Context, req transport.Request, _ []byte) ([]byte, error) {
	if c.mayVoteWith(req.From) {
		c.log.Step(bytes.Clone(req.Payload))
	}
	return nil, nil
}

// mayVoteWith keeps a node that may have forgotten its votes out of the metadata log.
func (c *Cluster) mayVoteWith(peer ring.NodeID) bool { return c.Err() == nil && c.Vetted(peer) }
