package definitions

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"go.yaml.in/yaml/v3"

	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

// A samConfig has the flags that `sam deploy` takes from samconfig.toml, unless it is told of another environment.
type samConfig struct {
	Default struct {
		Global, Deploy struct{ Parameters samFlags }
	}
}

type samFlags struct {
	Template     string
	TemplateFile string `toml:"template_file" yaml:"template_file"`
	StackName    string `toml:"stack_name" yaml:"stack_name"`
	Region       string
	// Overrides is a string, or a list of them.
	Overrides any `toml:"parameter_overrides" yaml:"parameter_overrides"`
}

var (
	samConfigNames   = []string{"samconfig.toml", "samconfig.yaml", "samconfig.yml"}
	samTemplateNames = []string{"template.yaml", "template.yml", "template.json"}
	// samOverride is Name=value or ParameterKey=Name,ParameterValue=value. The value may be in quotes.
	samOverride = regexp.MustCompile(`(?:ParameterKey=(\w+),ParameterValue|(\w+))=(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|((?:\\ |\S)*))`)
	samEscapes  = strings.NewReplacer(`\"`, `"`, `\ `, " ")
)

// samDefaults returns the parameters that the configuration beside a template deploys it with, or nil.
func (r *reader) samDefaults(template string) *tree.Node {
	i := slices.IndexFunc(samConfigNames, func(name string) bool { return isRegular(beside(template, name)) })
	if i < 0 {
		return nil
	}
	at := Position{File: beside(template, samConfigNames[i])}
	flags, err := readSAMFlags(at.File)
	if !flags.deploys(at.File, template) {
		return nil
	}
	if err != nil {
		r.fail(at.Errorf("it may have parameters for %s, and cannot be read: %w", filepath.Base(template), err))
		return nil
	}
	defaults := at.Map()
	defaults.Set("AWS::StackName", nonEmpty(at.Scalar(tree.String, flags.StackName)))
	defaults.Set("AWS::Region", nonEmpty(at.Scalar(tree.String, flags.Region)))
	overrides, isList := flags.Overrides.([]any)
	if !isList && flags.Overrides != nil {
		overrides = []any{flags.Overrides}
	}
	for _, override := range overrides {
		text, _ := override.(string)
		matches := samOverride.FindAllStringSubmatch(text, -1)
		if len(matches) == 0 && override != "" {
			r.warn(at, "a part of parameter_overrides is passed over, since it is not of the form Name=value")
		}
		for _, m := range matches {
			defaults.Set(cmp.Or(m[1], m[2]), at.Scalar(tree.String, samEscapes.Replace(cmp.Or(m[3], m[4], m[5]))))
		}
	}
	if defaults.Len() > 0 {
		r.inform(at, "its default environment gives %s its stack name, region or parameters", filepath.Base(template))
	}
	return defaults
}

// readSAMFlags returns the deploy command's flags, and where it has none the global ones.
func readSAMFlags(path string) (samFlags, error) {
	text, err := readText(path, maxFileBytes)
	if err != nil {
		return samFlags{}, err
	}
	decode := toml.Unmarshal
	if isYAML(path) {
		decode = yaml.Unmarshal
	}
	var config samConfig
	if err := decode(text, &config); err != nil {
		return samFlags{}, err
	}
	deploy, global := config.Default.Deploy.Parameters, config.Default.Global.Parameters
	if deploy.Overrides == nil {
		deploy.Overrides = global.Overrides
	}
	deploy.Template = cmp.Or(deploy.TemplateFile, deploy.Template, global.TemplateFile, global.Template)
	deploy.StackName = cmp.Or(deploy.StackName, global.StackName)
	deploy.Region = cmp.Or(deploy.Region, global.Region)
	return deploy, nil
}

// deploys reports whether the configuration is for a template, or for what `sam build` makes of it.
func (f samFlags) deploys(config, template string) bool {
	if f.Template == "" || strings.Contains(f.Template, ".aws-sam") {
		return slices.Contains(samTemplateNames, filepath.Base(template))
	}
	return absolute(beside(config, f.Template)) == absolute(template)
}
