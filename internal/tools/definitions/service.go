package definitions

import (
	"cmp"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/tools/definitions/serverless"
	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

// newService has files found from the folder of the configuration, whichever file names them.
func (r *reader) newService(root *tree.Node) *serverless.Service {
	return serverless.New(root, r.given, func(name string) (*tree.Node, error) {
		documents, err := r.parseFile(beside(root.File, name))
		if len(documents) == 0 {
			return root.Scalar(tree.Null, ""), err
		}
		return documents[0], nil
	})
}

// resolveFragment resolves the variables of a file that is meant to be included in a serverless.yml, as far as it can without that.
func (r *reader) resolveFragment(document *tree.Node) *tree.Node {
	if !serverless.HasVariables(document) {
		return document
	}
	return r.newService(document.Map()).Resolve(document)
}

// readService adds the tables and the seed files of a serverless.yml.
func (r *reader) readService(root *tree.Node) {
	service := r.newService(root)
	template := root.Map()
	for _, part := range service.Get("resources").OneOrMany() {
		if part.Is(tree.Unknown) {
			r.warn(part.Position, "resources are passed over, since they cannot be resolved: %s", part.Text)
			continue
		}
		template = merge(template, part)
	}
	resources := template.Get("Resources")
	for _, part := range resources.Elements() { // a list, as plugins allow
		resources = merge(resources, part)
	}
	for id, extension := range template.Get("extensions").Members() {
		if resources.Get(id).Is(tree.Map) {
			resources = merge(resources, root.Map().Set(id, extension))
		}
	}
	r.readTemplate(template.Without().Set("Resources", resources), service.PseudoParameters())
	r.readSeedSources(root.File, cmp.Or(service.Get("custom", "serverless-dynamodb"), service.Get("custom", "dynamodb")))
}

// merge joins two maps at every depth. Of other values it takes the later.
func merge(earlier, later *tree.Node) *tree.Node {
	if later.Missing() {
		return earlier
	}
	if !earlier.Is(tree.Map) || !later.Is(tree.Map) {
		return later
	}
	merged := earlier.Without()
	for name, value := range later.Members() {
		merged.Set(name, merge(earlier.Get(name), value))
	}
	return merged
}

// readSeedSources follows the settings of the plugin serverless-dynamodb: all categories of seeds, unless start.seed names some.
func (r *reader) readSeedSources(file string, plugin *tree.Node) {
	chosen := plugin.Get("start", "seed")
	for category, n := range plugin.Get("seed").Members() {
		if chosen.Is(tree.String) && !isTrue(chosen) && !slices.Contains(strings.Split(chosen.Text, ","), category) {
			continue
		}
		for _, source := range n.Get("sources").Elements() {
			for _, name := range slices.Concat(source.Get("sources").OneOrMany(), source.Get("rawsources").OneOrMany()) {
				r.readSeedSource(file, cmp.Or(source.Get("table"), source), name)
			}
		}
	}
}

func (r *reader) readSeedSource(file string, table, name *tree.Node) {
	for _, n := range []*tree.Node{table, name} {
		if !n.IsScalar() {
			r.fail(n.Errorf("a seed's table or file cannot be resolved: %s", cmp.Or(n.Text, "it must be a string")))
			return
		}
	}
	records, err := r.parseFile(beside(file, name.Text))
	if err != nil {
		r.fail(name.Errorf("%w", err))
	} else if len(records) > 0 {
		r.seeds = append(r.seeds, seed{Position: table.Position, table: table.Text, records: records})
	}
}
