package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/cli/sample"
	"github.com/anillodb/anillo/internal/hooks"
	"github.com/anillodb/anillo/internal/wait"
)

const demoNodes = 3

// demo is a cluster in one process. Its nodes differ by port, not by address, since macOS has only
// one loopback address.
type demo struct {
	first anillo.Config           // the other nodes' ports count up from its own
	nodes [demoNodes]*anillo.Node // nil while stopped
	empty bool                    // of sample data
	out   io.Writer
}

func newDemo() *cobra.Command {
	d := new(demo)
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a cluster of three nodes on this machine",
		Long: `Run a cluster of three nodes in one process, on 127.0.0.1 and consecutive ports.
It holds a sample shop with light traffic on both APIs, for the console to show.
Type a node's number to stop it or start it again. The data is deleted on exit,
unless --data is given.`,
		Example: `  anillo demo
  anillo demo --empty
  anillo demo --init schema.cql`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return d.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&d.first.Dir, "data", "", "keep the nodes' data in `DIR`")
	addInitFlags(flags, &d.first)
	flags.Lookup("init").Usage += " instead of the sample"
	flags.BoolVar(&d.empty, "empty", false, "start with no sample data or traffic")
	flags.IntVar(&d.first.CQLPort, "cql-port", defaultCQLPort, "the first node's CQL `PORT`; 0 picks free ones")
	flags.IntVar(&d.first.DynamoPort, "dynamo-port", defaultDynamoPort, "the first node's DynamoDB `PORT`")
	flags.IntVar(&d.first.AdminPort, "admin-port", defaultAdminPort, "the first node's admin `PORT`")
	flags.IntVar(&d.first.PeerPort, "peer-port", defaultPeerPort, "the first node's peer `PORT`")
	return cmd
}

func (d *demo) run(cmd *cobra.Command) (err error) {
	ctx := cmd.Context()
	d.out, d.first.Logger = cmd.OutOrStdout(), slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	if d.first.Dir == "" {
		if d.first.Dir, err = os.MkdirTemp("", "anillo-demo-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(d.first.Dir)) }()
	}
	defer func() {
		for i := range d.nodes {
			err = errors.Join(err, d.stop(i))
		}
	}()
	withSample := !d.empty && d.first.Init == ""
	if withSample {
		if err := d.prepareSample(); err != nil {
			return err
		}
	}
	// The first node starts last, so that its Init finds every replica, and its backup the data.
	for i := range slices.Backward(d.nodes[:]) {
		if err := d.start(ctx, i); err != nil {
			return err
		}
	}
	if withSample {
		defer d.startTraffic(ctx)()
	}
	fmt.Fprintf(d.out, "Three nodes are ready. Open the console at http://%[1]s, or in another terminal try:\n  anillo status --host %[1]s\n  anillo shell --host %[2]s\n",
		d.nodes[0].AdminAddr(), d.nodes[0].CQLAddr())
	fmt.Fprintln(d.out, "Type 1, 2 or 3 and Enter to stop that node or start it again. Ctrl-C ends the demo.")
	for typed := lines(cmd.InOrStdin()); ; {
		select {
		case <-ctx.Done():
			return nil
		case line := <-typed:
			if err := d.toggle(ctx, line); err != nil {
				fmt.Fprintln(cmd.ErrOrStderr(), "anillo:", err)
			}
		}
	}
}

func (d *demo) prepareSample() error {
	dir := d.first.Dir
	d.first.Init = filepath.Join(dir, "sample.cql")
	d.first.Backup = anillo.BackupConfig{
		Repo: filepath.Join(dir, "backups"), Passphrase: "demo", Schedule: "full sun 02:00, incremental daily 02:00, drill mon 04:00",
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(d.first.Init, []byte(sample.Script(demoNodes, time.Now())), 0o600)
}

// startTraffic sends the sample's requests to every node, and returns the function that stops them.
func (d *demo) startTraffic(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var senders sync.WaitGroup
	for _, node := range d.nodes {
		cql, dynamo := node.CQLAddr(), node.DynamoAddr()
		senders.Go(func() {
			for ctx.Err() == nil {
				_ = sample.Traffic(ctx, cql, dynamo) // Failures come with stopping nodes, and the console shows them.
				_ = wait.Sleep(ctx, time.Second)     // The loop notices the end.
			}
		})
	}
	return func() {
		cancel()
		senders.Wait()
	}
}

// lines delivers what is typed. At the end of input it falls silent, and the demo goes on.
func lines(in io.Reader) <-chan string {
	typed := make(chan string)
	go func() {
		for scanner := bufio.NewScanner(in); scanner.Scan(); {
			typed <- strings.TrimSpace(scanner.Text())
		}
	}()
	return typed
}

func (d *demo) toggle(ctx context.Context, line string) error {
	number, err := strconv.Atoi(line)
	switch {
	case err != nil || number < 1 || number > demoNodes:
		return errors.New("type 1, 2 or 3")
	case d.nodes[number-1] == nil:
		return d.start(ctx, number-1)
	}
	defer fmt.Fprintf(d.out, "Node %d is stopped.\n", number)
	return d.stop(number - 1)
}

func (d *demo) start(ctx context.Context, i int) error {
	config := d.first
	config.Dir, config.Logger = filepath.Join(config.Dir, fmt.Sprint("node", i+1)), config.Logger.With("node", i+1)
	for _, port := range []*int{&config.CQLPort, &config.DynamoPort, &config.AdminPort, &config.PeerPort} {
		if *port != 0 {
			*port += i
		}
	}
	for _, other := range d.nodes {
		if other != nil {
			config.Join = append(config.Join, other.PeerAddr())
		}
	}
	if config.Rack = fmt.Sprint("rack", i+1); i > 0 {
		config.Init, config.InitPaths, config.InitKeyspace, config.InitKeepGoing = "", nil, "", false
		config.Backup = anillo.BackupConfig{}
	}
	node, err := openNode(ctx, config, hooks.Hooks{})
	if err != nil {
		return fmt.Errorf("node %d: %w", i+1, err)
	}
	d.nodes[i] = node
	fmt.Fprintf(d.out, "Node %d is up: CQL %s, admin %s\n", i+1, node.CQLAddr(), node.AdminAddr())
	return nil
}

func (d *demo) stop(i int) error {
	node := d.nodes[i]
	if node == nil {
		return nil
	}
	d.nodes[i] = nil
	return node.Close()
}
