package serverless

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/joho/godotenv"

	"github.com/anillodb/anillo/internal/tools/definitions/cloudformation"
	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

var optionDefaults = map[string]string{"stage": "dev", "region": cloudformation.Region}

// source returns what a variable such as self:custom.name stands for. A parameter of that whole name always wins.
func (s *Service) source(at tree.Position, variable string) *tree.Node {
	if value := s.given.Lookup(at, variable); value != nil {
		return value
	}
	if call, ok := strings.CutPrefix(variable, "file("); ok {
		name, address, _ := strings.Cut(call, ")")
		return s.file(at, variable, strings.Trim(name, ` '"`), strings.TrimLeft(address, ": "))
	}
	if call, ok := strings.CutPrefix(variable, "strToBool("); ok {
		if truth, err := strconv.ParseBool(strings.Trim(call, `) '"`)); err == nil {
			return at.Scalar(tree.Bool, strconv.FormatBool(truth))
		}
	}
	source, address, _ := strings.Cut(variable, ":")
	address = strings.TrimSpace(address)
	switch {
	case source == "self":
		return cmp.Or(s.self(at, address), s.given.Require(at, variable, "no serverless.yml that was read sets "+address))
	case source == "opt":
		return s.given.Require(at, address, "the option --"+address+" has no default")
	case source == "env":
		return s.environment(at, address)
	case source == "param":
		return s.parameter(at, address)
	case variable == "sls:stage":
		return s.option(at, "stage")
	case variable == "aws:region":
		return s.option(at, "region")
	case variable == "aws:accountId":
		return at.Scalar(tree.String, cloudformation.Account)
	}
	return s.given.Require(at, variable, "only the framework or AWS can resolve ${"+variable+"}")
}

// option returns the stage or the region.
func (s *Service) option(at tree.Position, name string) *tree.Node {
	if value := s.given.Lookup(at, "opt:"+name, name); value != nil {
		return value
	}
	configured := member(s.walk(s.root, []string{"provider"}), name)
	// The setting itself may be what asks for the option.
	asksForOption := strings.Contains(configured.AsText(), "opt:"+name)
	if value := s.expand(configured); !value.Missing() && (!value.Is(tree.Unknown) || !asksForOption) {
		return value
	}
	return at.Scalar(tree.String, optionDefaults[name])
}

func (s *Service) self(at tree.Position, address string) *tree.Node {
	value := s.walk(s.root, splitPath(address))
	switch option, _ := strings.CutPrefix(address, "provider."); {
	case address == "service" || address == "service.name": // earlier versions allow either form
		service := s.walk(s.root, []string{"service"})
		return cmp.Or(s.walk(service, []string{"name"}), service)
	case value.Missing() && option != address && optionDefaults[option] != "":
		return s.option(at, option)
	}
	return value
}

func (s *Service) environment(at tree.Position, name string) *tree.Node {
	value, ok := os.LookupEnv(name)
	if !ok {
		value, ok = s.dotenv[name]
	}
	if ok {
		return cmp.Or(s.given.Lookup(at, name), at.Scalar(tree.String, value))
	}
	return s.given.Require(at, name, "the environment variable "+name+" is not set")
}

var earlyVersion = regexp.MustCompile(`^[\^~>= v]*[123]\b`)

// LoadDotenv reads the file .env, and over it that of the stage. A service for a version before 4 must ask for that.
func (s *Service) LoadDotenv() error {
	hasPlugin := slices.ContainsFunc(s.Get("plugins").Elements(), func(n *tree.Node) bool { return n.Text == "serverless-dotenv-plugin" })
	asks := hasPlugin || s.Get("useDotenv").AsText() == "true"
	if !asks && earlyVersion.MatchString(s.Get("frameworkVersion").AsText()) {
		return nil
	}
	s.dotenv = map[string]string{}
	for _, name := range []string{".env", ".env." + s.option(s.root.Position, "stage").AsText()} {
		path := filepath.Join(filepath.Dir(s.root.File), name)
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // Python's virtual environments have that name too
			continue
		}
		values, err := godotenv.Read(path)
		if err != nil {
			return fmt.Errorf("%s cannot be read as lines of NAME=VALUE", path) // the library's error would quote secrets
		}
		maps.Copy(s.dotenv, values)
		clear(s.expanded)
	}
	return nil
}

func (s *Service) parameter(at tree.Position, name string) *tree.Node {
	if value := s.given.Lookup(at, name); value != nil {
		return value
	}
	for _, stage := range []string{s.option(at, "stage").AsText(), "default"} {
		for _, path := range [][]string{{"params", stage, name}, {"stages", stage, "params", name}} {
			if value := s.walk(s.root, path); !value.Missing() {
				return value
			}
		}
	}
	return s.given.Require(at, name, "the parameter "+name+" is not set for this stage")
}

func (s *Service) file(at tree.Position, variable, name, address string) *tree.Node {
	if s.files[name] == nil {
		content, err := s.load(name)
		if err != nil {
			content = at.Unknown("%v", err)
			s.unreadable[content] = !errors.Is(err, fs.ErrNotExist)
		}
		s.files[name] = content
	}
	content := s.files[name]
	if content.Is(tree.Unknown) {
		value := at.Unknown("%s", content.Text)
		if address != "" {
			value = s.given.Require(at, variable, content.Text+"; or else")
		}
		s.unreadable[value] = s.unreadable[content]
		return value
	}
	return cmp.Or(s.walk(content, splitPath(address)), s.given.Require(at, variable, name+" has no "+address))
}

// PseudoParameters returns those that the framework would deploy the service with.
func (s *Service) PseudoParameters() *tree.Node {
	at := s.root.Position
	stack := cmp.Or(s.Get("provider", "stackName"), s.interpolate(at, "${self:service}-${sls:stage}"))
	return at.Map().Set("AWS::StackName", stack).Set("AWS::Region", s.option(at, "region"))
}
