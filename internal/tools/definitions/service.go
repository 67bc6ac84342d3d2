package definitions

import (
	"cmp"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/tools/definitions/cloudformation"
	"github.com/anillodb/anillo/internal/tools/definitions/serverless"
	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

// newService has files found from the folder of the configuration, whichever file names them.
func (r *reader) newService(root *tree.Node) *serverless.Service {
	return serverless.New(root, r.given, func(name string) (*tree.Node, error) {
		path := beside(root.File, name)
		documents, err := r.parseIncluded(path)
		if err != nil && definesTable(path) {
			r.fail(err)
		}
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
	if err := service.LoadDotenv(); err != nil {
		r.warn(root.Position, "%v", err) // a variable that is needed from it will be an error
	}
	template := r.mergeAll(root.Map(), service.Get("resources"))
	resources := r.mergeAll(root.Map(), template.Get("Resources"))
	for id, extension := range template.Get("extensions").Members() {
		if resource := resources.Get(id); resource.Is(tree.Map) {
			extend(resource, extension)
		}
	}
	r.readTemplate(cloudformation.New(template.Set("Resources", resources), r.given, service.PseudoParameters()))
	r.readSeedSources(root.File, cmp.Or(service.Get("custom", "serverless-dynamodb"), service.Get("custom", "dynamodb")))
}

// extend replaces each property that an extension has whole, and the condition.
func extend(resource, extension *tree.Node) {
	properties := cmp.Or(resource.Get("Properties"), resource.Map())
	if properties.Is(tree.Map) {
		for name, value := range extension.Get("Properties").Members() {
			properties.Set(name, value)
		}
	}
	resource.Set("Properties", properties)
	resource.Set("Condition", extension.Get("Condition"))
}

// mergeAll adds a map, or each of a list of them, to another.
func (r *reader) mergeAll(merged, parts *tree.Node) *tree.Node {
	for _, part := range parts.OneOrMany() {
		if part.Is(tree.Unknown) {
			r.warn(part.Position, "resources are passed over, since they cannot be resolved: %s", part.Text)
		} else if part.Is(tree.Map) {
			merge(merged, part)
		}
	}
	return merged
}

// merge adds a map to another at every depth, and of other values takes the later. It changes the first, which must be a resolved copy.
func merge(earlier, later *tree.Node) *tree.Node {
	if later.Missing() {
		return earlier
	}
	if !earlier.Is(tree.Map) || !later.Is(tree.Map) {
		return later
	}
	for name, value := range later.Members() {
		earlier.Set(name, merge(earlier.Get(name), value))
	}
	return earlier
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
	records, err := r.parseIncluded(beside(file, name.Text))
	if err != nil {
		r.fail(name.Errorf("%w", err))
	} else if len(records) > 0 {
		r.awaitTable(seed{Position: table.Position, table: table.Text, records: records})
	}
}
