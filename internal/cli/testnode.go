package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/internal/cli/kit"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/coordinator"
)

// A handover is the line that tells a test runner where its node is. The packages read it, so
// members are only ever added, and each is a string or a whole number.
type handover struct {
	Host        string `json:"host"`
	CQLPort     uint16 `json:"cql_port"`
	Datacenter  string `json:"datacenter"`
	DynamoDBURL string `json:"dynamodb_url"`
	AdminURL    string `json:"admin_url"`
	// Authorization is the header that the controls demand with --auth.
	Authorization string `json:"authorization,omitempty"`
	PID           int    `json:"pid"`
}

// notForTestNodes are the flags of serve that make no sense for a lone node in memory.
var notForTestNodes = []string{
	"data", "in-memory", "sync", "accept-data-loss", "test-controls",
	"peer-port", "hold-level", "join", "found", "replace", "cluster-secret-file", "hint-window", "repair-interval", "repair-rate", "dynamo-drain",
	"tls-cert", "tls-key", "tls-client-ca",
}

func newTestNode() *cobra.Command {
	f := &serveFlags{repairRate: coordinator.DefaultRepairRate}
	var runner int
	cmd := &cobra.Command{
		Use:   "test-node",
		Short: "Run a throw-away node for a test runner",
		Long: `Run a node in memory, on free loopback ports, with the test controls on.

It prints one line of JSON: its addresses when it is ready, or {"error": ...}.
It exits when its standard input closes or its parent ends, so keep a pipe to it open.
ANILLO_* variables are ignored, except ANILLO_SUPERUSER_PASSWORD with --auth.`,
		Example: `  anillo test-node --init schema.cql`,
		Args:    func(cmd *cobra.Command, args []string) error { return handOverError(cmd, cobra.NoArgs(cmd, args)) },
		// This takes the place of the root's, which reads flags from the environment.
		PersistentPreRun: func(*cobra.Command, []string) { f.clearEnvironment() },
		RunE:             func(cmd *cobra.Command, _ []string) error { return f.runTestNode(cmd, runner) },
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return handOverError(cmd, fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath()))
	})
	f.addTestNodeFlags(cmd.Flags())
	cmd.Flags().IntVar(&runner, "exit-with", 0, "also exit when the process `PID` ends: the runner, if the parent is its worker")
	return cmd
}

func (f *serveFlags) addTestNodeFlags(flags *pflag.FlagSet) {
	all := &pflag.FlagSet{}
	f.addStorage(all)
	f.addNetwork(all)
	f.addSecurity(all)
	f.addBuckets(all)
	f.addLimits(all)
	f.InMemory, f.TestControls = true, true
	f.hooks.Throwaway = true
	f.CQLPort, f.DynamoPort, f.AdminPort, f.PeerPort = 0, 0, 0, 0
	f.logLevel = "warn"
	for _, name := range []string{"cql-port", "dynamo-port", "admin-port", "log-level"} {
		flag := all.Lookup(name)
		flag.DefValue = flag.Value.String()
	}
	flags.SortFlags = false
	all.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(notForTestNodes, flag.Name) {
			flags.AddFlag(flag)
		}
	})
}

// clearEnvironment drops the settings that a developer's shell holds for another node.
func (f *serveFlags) clearEnvironment() {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		wanted := f.Auth && name == kit.Variable("superuser-password")
		if strings.HasPrefix(name, kit.Variable("")) && !wanted {
			_ = os.Unsetenv(name) // It fails only for a malformed name.
		}
	}
}

func (f *serveFlags) runTestNode(cmd *cobra.Command, runner int) error {
	exitWithRunner(cmd.InOrStdin(), runner)
	if !isTerminal(cmd.InOrStdin()) {
		// Ctrl-C reaches the runner's whole process group, and the runner's clean-up needs the node.
		// With signal.Ignore, Windows would still end the process.
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
		ctx, stop := signal.NotifyContext(context.WithoutCancel(cmd.Context()), syscall.SIGTERM)
		defer stop()
		cmd.SetContext(ctx)
	}
	var handedOver bool
	err := f.serve(cmd, func(node *anillo.Node) {
		printLine(cmd.OutOrStdout(), f.handover(node))
		handedOver = true
	})
	if handedOver {
		return err
	}
	return handOverError(cmd, err)
}

// runnerPoll is how often a test node looks whether its parent or runner has ended.
const runnerPoll = 200 * time.Millisecond

// exitWithRunner ends the process when the runner has gone, however it went. There is nothing
// to save, and an orderly stop could wait for an init script or for a log that nobody reads.
func exitWithRunner(stdin io.Reader, runner int) {
	exitAfter := func(wait func()) {
		wait()
		os.Exit(0)
	}
	go exitAfter(func() { _, _ = io.Copy(io.Discard, stdin) }) // An error ends the input too.
	// A process that the parent has forked holds the pipe open, and may outlive it. Windows has no fork.
	if runtime.GOOS != "windows" {
		parent := os.Getppid()
		go exitAfter(func() { pollUntil(func() bool { return os.Getppid() != parent }) })
	}
	if runner > 0 {
		go exitAfter(func() { awaitProcess(runner) })
	}
}

// awaitProcess returns when a process that is not our child has ended.
func awaitProcess(pid int) {
	process, err := os.FindProcess(pid)
	if err != nil {
		return
	}
	if runtime.GOOS == "windows" {
		_, _ = process.Wait() // Only there can one wait for a stranger.
		return
	}
	pollUntil(func() bool { return errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone) })
}

func pollUntil(condition func() bool) {
	for !condition() {
		time.Sleep(runnerPoll)
	}
}

func (f *serveFlags) handover(node *anillo.Node) handover {
	cql := dialable(node.CQLAddr())
	h := handover{
		Host:        cql.Addr().String(),
		CQLPort:     cql.Port(),
		Datacenter:  cmp.Or(f.DC, cluster.DefaultDC),
		DynamoDBURL: "http://" + dialable(node.DynamoAddr()).String(),
		AdminURL:    "http://" + dialable(node.AdminAddr()).String(),
		PID:         os.Getpid(),
	}
	if f.Auth {
		h.Authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(f.Superuser+":"+f.SuperuserPassword))
	}
	return h
}

// dialable returns a listener's address, with loopback in the place of "every address".
func dialable(listener string) netip.AddrPort {
	address := netip.MustParseAddrPort(listener)
	if address.Addr().IsUnspecified() {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), address.Port())
	}
	return address
}

// handOverError prints a failure to start in the place of the hand-over, and returns it.
func handOverError(cmd *cobra.Command, err error) error {
	if err != nil {
		printLine(cmd.OutOrStdout(), map[string]string{"error": err.Error()})
	}
	return err
}

func printLine(w io.Writer, value any) {
	line, _ := json.Marshal(value, jsontext.AllowInvalidUTF8(true)) // Strings and numbers cannot fail.
	fmt.Fprintf(w, "%s\n", line)
}
