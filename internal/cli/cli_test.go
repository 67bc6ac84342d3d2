package cli

import (
	"bufio"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/anillodb/anillo/internal/testcert"
)

// TestMain puts this binary on the path as anillo and as cqlsh, so tests run real processes.
func TestMain(m *testing.M) {
	run := func() { os.Exit(Main()) }
	testscript.Main(m, map[string]func(){"anillo": run, "cqlsh": run})
}

// freePorts makes serve pick its own ports.
var freePorts = []string{"ANILLO_CQL_PORT=0", "ANILLO_DYNAMO_PORT=0", "ANILLO_ADMIN_PORT=0", "ANILLO_PEER_PORT=0"}

// server is a running anillo serve.
type server struct {
	*exec.Cmd
	addresses map[string]string // by the label that serve prints, in upper case
}

// startServer returns when the node is ready.
func startServer(cmd *exec.Cmd) (*server, error) {
	s := &server{Cmd: cmd, addresses: map[string]string{}}
	banner, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	for lines := bufio.NewScanner(banner); lines.Scan(); {
		label, address, _ := strings.Cut(strings.TrimSpace(lines.Text()), " ")
		if label == "Data" {
			return s, nil
		}
		s.addresses[strings.ToUpper(label)] = strings.TrimSpace(address[strings.LastIndex(address, "/")+1:])
	}
	return nil, cmp.Or(cmd.Wait(), os.ErrProcessDone)
}

// stop sends sig, and waits for the process to exit.
func (s *server) stop(sig os.Signal) error {
	if err := s.Process.Signal(sig); err != nil {
		return err
	}
	return s.Wait()
}

// TestScripts runs testdata/*.txtar. Besides testscript's own commands there are:
//
//	serve [FLAG...]  starts a node, and sets $CQL, $ADMIN, $PEERS and $CQLSH_PORT to its addresses
//	sigterm          stops the latest node, which must exit cleanly
//	sstable PATTERN  sets $SSTABLE to the path of the one SSTable whose name matches
//	damage FILE      changes a byte of an SSTable's first block
//	status N CMD...  runs a command, which must exit with N
//	certificate      writes cert.pem and key.pem
func TestScripts(t *testing.T) {
	type serversKey struct{}
	servers := func(ts *testscript.TestScript) *[]*server { return ts.Value(serversKey{}).(*[]*server) }
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, freePorts...)
			env.Values[serversKey{}] = new([]*server)
			scripts, err := filepath.Abs("../../scripts")
			env.Setenv("SCRIPTS", scripts)
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"serve": func(ts *testscript.TestScript, _ bool, args []string) {
				cmd := exec.CommandContext(t.Context(), "anillo", append([]string{"serve", "--log-level=warn"}, args...)...)
				cmd.Dir, cmd.Env, cmd.Stderr = ts.MkAbs("."), freePorts, os.Stderr
				s, err := startServer(cmd)
				ts.Check(err)
				ts.Defer(func() { _ = s.stop(os.Kill) })
				*servers(ts) = append(*servers(ts), s)
				for label, address := range s.addresses {
					ts.Setenv(label, address)
				}
				ts.Setenv("CQLSH_PORT", s.addresses["CQL"][strings.LastIndex(s.addresses["CQL"], ":")+1:])
			},
			"sigterm": func(ts *testscript.TestScript, _ bool, _ []string) {
				running := *servers(ts)
				*servers(ts) = running[:len(running)-1]
				ts.Check(running[len(running)-1].stop(syscall.SIGTERM))
			},
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				if err := ts.Exec(args[1], args[2:]...); err == nil || err.Error() != "exit status "+args[0] {
					ts.Fatalf("got %v, want exit status %s", err, args[0])
				}
			},
			"sstable": findSSTable,
			"damage":  damage,
			"certificate": func(ts *testscript.TestScript, _ bool, _ []string) {
				id := testcert.New(t)
				ts.Check(os.WriteFile(ts.MkAbs("cert.pem"), id.CertPEM, 0o600))
				ts.Check(os.WriteFile(ts.MkAbs("key.pem"), id.KeyPEM, 0o600))
			},
		},
	})
}
