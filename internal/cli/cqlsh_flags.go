package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/anillodb/anillo/internal/defaults"
)

// cqlshFlags is cqlsh's command line. No ANILLO_ variable bears on it.
type cqlshFlags struct {
	address                        string
	text, file, keyspace           string
	user, password                 string
	cqlVersion, encoding           string
	protocolVersion                uint8
	connectTimeout, requestTimeout uint16 // seconds
	ssl, debug, noHistory          bool
	help, version                  bool
}

// cqlshRefused are the options of cqlsh that this one lacks.
var cqlshRefused = []struct {
	name, shorthand string
	takesValue      bool
}{{"color", "C", false}, {"tty", "t", false}, {"coverage", "", false}, {"browser", "", true}, {"cqlshrc", "", true}, {"credentials", "", true}}

func (f *cqlshFlags) define() *pflag.FlagSet {
	flags := pflag.NewFlagSet("cqlsh", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SortFlags = false
	flags.StringVarP(&f.text, "execute", "e", "", "run these `STATEMENTS`")
	flags.StringVarP(&f.file, "file", "f", "", "run the statements in `FILE`")
	flags.StringVarP(&f.keyspace, "keyspace", "k", "", "start in `KEYSPACE`")
	flags.StringVarP(&f.user, "username", "u", "", "log in as `ROLE`, if the server asks")
	flags.StringVarP(&f.password, "password", "p", "", "with this `PASSWORD`, which other users of the machine can see")
	flags.BoolVar(&f.ssl, "ssl", false, "connect with TLS, trusting the certificates in $SSL_CERTFILE")
	flags.Uint16Var(&f.connectTimeout, "connect-timeout", 5, "wait so many `SECONDS` for a connection")
	flags.Uint16Var(&f.requestTimeout, "request-timeout", 10, "wait so many `SECONDS` for each reply")
	flags.StringVar(&f.cqlVersion, "cqlversion", "", "refuse a server whose CQL is older than `VERSION`")
	flags.Uint8Var(&f.protocolVersion, "protocol-version", 5, "speak `VERSION` 3, 4 or 5 of the protocol")
	flags.StringVar(&f.encoding, "encoding", "utf-8", "the `ENCODING` of the output, which can only be UTF-8")
	flags.Bool("no-color", false, "print no colours, as is always so")
	flags.Bool("insecure-password-without-warning", false, "do not warn of -p, as is always so")
	flags.BoolVar(&f.noHistory, "disable-history", false, "keep no history of the prompt")
	flags.BoolVar(&f.debug, "debug", false, "say what is connected to, and how")
	flags.BoolVarP(&f.version, "version", "v", false, "print the version")
	flags.BoolVarP(&f.help, "help", "h", false, "print this help")
	for _, option := range cqlshRefused {
		refuse := func(string) error { return errUnsupported }
		if option.takesValue {
			flags.FuncP(option.name, option.shorthand, "", refuse)
		} else {
			flags.BoolFuncP(option.name, option.shorthand, "", refuse)
		}
		flags.Lookup(option.name).Hidden = true
	}
	allowAbbreviations(flags)
	return flags
}

var errUnsupported = errors.New("unsupported")

// allowAbbreviations takes --user for --username, as Python's parser does.
func allowAbbreviations(flags *pflag.FlagSet) {
	var names []string
	flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, given string) pflag.NormalizedName {
		var found []string
		for _, name := range names {
			if strings.HasPrefix(name, given) {
				found = append(found, name)
			}
		}
		if len(found) == 1 {
			given = found[0]
		}
		return pflag.NormalizedName(given)
	})
}

func (f *cqlshFlags) parse(flags *pflag.FlagSet, args []string) error {
	err := flags.Parse(args)
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok && errors.Is(err, errUnsupported) {
		return fmt.Errorf("--%s is not supported by Anillo's cqlsh", invalid.GetFlag().Name)
	} else if err != nil {
		return err
	}
	host := cmp.Or(flags.Arg(0), os.Getenv("CQLSH_HOST"), defaults.Listen)
	port := cmp.Or(flags.Arg(1), os.Getenv("CQLSH_PORT"), strconv.Itoa(defaultCQLPort))
	f.address = net.JoinHostPort(strings.Trim(host, "[]"), port)
	_, badPort := strconv.ParseUint(port, 10, 16)
	switch {
	case badPort != nil:
		return fmt.Errorf("%q is not a valid port number", port)
	case flags.NArg() > 2:
		return fmt.Errorf("%q is neither the host nor the port: statements need quotes", flags.Arg(2))
	case f.text != "" && f.file != "":
		return errors.New("give --execute or --file, not both")
	case f.protocolVersion < 3 || f.protocolVersion > 5:
		return fmt.Errorf("--protocol-version is 3, 4 or 5, not %d", f.protocolVersion)
	case f.connectTimeout == 0 || f.requestTimeout == 0:
		return errors.New("--connect-timeout and --request-timeout are at least 1 second")
	case !strings.EqualFold(strings.ReplaceAll(f.encoding, "-", ""), "utf8"):
		return fmt.Errorf("--encoding can only be UTF-8, not %q", f.encoding)
	}
	return nil
}

// tlsConfig follows cqlsh, which checks who signed the server's certificate but not the name on it.
func (f *cqlshFlags) tlsConfig() (*tls.Config, error) {
	if !f.ssl {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: true}
	if strings.EqualFold(os.Getenv("SSL_VALIDATE"), "false") {
		return config, nil
	}
	file := os.Getenv("SSL_CERTFILE")
	if file == "" {
		return nil, errors.New("--ssl needs the certificates to trust, in the file that SSL_CERTFILE names, or else SSL_VALIDATE=false")
	}
	roots, err := loadAuthorities(file)
	config.VerifyConnection = func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}
	return config, err
}
