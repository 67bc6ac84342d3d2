package dynamo

import (
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
)

// AWS's limits on tags.
const (
	maxTags           = 50
	maxTagKeyLength   = 128
	maxTagValueLength = 256
)

type tag struct{ Key, Value *string }

func isTagText(s *string, maxLength int) bool {
	return s != nil && utf8.RuneCountInString(*s) <= maxLength && !strings.ContainsFunc(*s, func(r rune) bool {
		return !unicode.In(r, unicode.L, unicode.N, unicode.Z) && !strings.ContainsRune("_.:/=+-@", r)
	})
}

func addTags(t *catalog.Table, tags []tag) error {
	for _, tag := range tags {
		switch {
		case !isTagText(tag.Key, maxTagKeyLength) || *tag.Key == "" || strings.HasPrefix(*tag.Key, "aws:"):
			return fault.Invalid("The Tag Key provided is invalid: it takes 1 to %d letters, digits, spaces and _.:/=+-@, and no aws: prefix", maxTagKeyLength)
		case !isTagText(tag.Value, maxTagValueLength):
			return fault.Invalid("The Tag Value provided is invalid: it takes up to %d letters, digits, spaces and _.:/=+-@", maxTagValueLength)
		case t.Tags == nil:
			t.Tags = map[string]string{}
		}
		t.Tags[*tag.Key] = *tag.Value
	}
	if len(t.Tags) > maxTags {
		return fault.Parameter("Number of Tags exceed the current limit of %d for the provided ResourceArn", maxTags)
	}
	return nil
}

type tagRequest struct {
	ResourceArn string
	Tags        []tag
	TagKeys     []string
}

// tagged returns the table that a request's ARN names.
func (c *call) tagged(in *tagRequest) (*catalog.Table, error) {
	name, ok := parseARN(in.ResourceArn)
	if !ok || strings.Contains(name, "/") {
		return nil, fault.Invalid("Invalid TableArn: Invalid ResourceArn provided as input %s", in.ResourceArn)
	}
	if t := c.catalog.Table(name); t != nil {
		return t, nil
	}
	if !strings.Contains(in.ResourceArn, ":"+account+":") { // AWS does not say what another account has
		return nil, fault.New(fault.AccessDenied, "Access is denied to the resource %s", in.ResourceArn)
	}
	return nil, fault.New(fault.ResourceNotFound, "Requested resource not found: ResourceArn: %s not found", in.ResourceArn)
}

func (c *call) retag(in *tagRequest, field string, n int, edit func(*catalog.Table) error) (any, error) {
	t, err := c.tagged(in)
	if err != nil {
		return nil, err
	}
	var v constraints
	if v.count(field, true, n, 1, unbounded); v != nil {
		return nil, v.err()
	}
	_, err = c.alter(t.Name, edit)
	return noBody{}, err
}

func (c *call) tagResource(in *tagRequest) (any, error) {
	return c.retag(in, "tags", len(in.Tags), func(t *catalog.Table) error { return addTags(t, in.Tags) })
}

func (c *call) untagResource(in *tagRequest) (any, error) {
	return c.retag(in, "tagKeys", len(in.TagKeys), func(t *catalog.Table) error {
		maps.DeleteFunc(t.Tags, func(key, _ string) bool { return slices.Contains(in.TagKeys, key) })
		return nil
	})
}

func (c *call) listTags(in *tagRequest) (any, error) {
	t, err := c.tagged(in)
	if err != nil {
		return nil, err
	}
	tags := []tag{}
	for _, key := range slices.Sorted(maps.Keys(t.Tags)) {
		tags = append(tags, tag{&key, new(t.Tags[key])})
	}
	return struct{ Tags []tag }{tags}, nil
}
