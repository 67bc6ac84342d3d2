package dynamo

import (
	"fmt"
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
	maxTagBytes       = 10 << 10 // of all keys and values
)

type tag struct{ Key, Value *string }

func isTagText(s *string, maxLength int) bool {
	return s != nil && utf8.RuneCountInString(*s) <= maxLength && !strings.ContainsFunc(*s, func(r rune) bool {
		return !unicode.In(r, unicode.L, unicode.N, unicode.Z) && !strings.ContainsRune("_.:/=+-@", r)
	})
}

func quoteTagText(s *string) string {
	if s == nil {
		return "null"
	}
	return fmt.Sprintf("%.*s", maxQuoted, *s)
}

func checkTagKey(key *string) error {
	switch {
	case !isTagText(key, maxTagKeyLength) || *key == "":
		return fault.Invalid("The Tag Key provided is invalid, Key: %s", quoteTagText(key))
	case strings.HasPrefix(*key, "aws:"):
		return fault.Invalid("Tag Key cannot be prefixed with aws:, Key: %s", *key)
	}
	return nil
}

func addTags(t *catalog.Table, tags []tag) error {
	added := map[string]string{}
	for _, tag := range tags {
		if err := checkTagKey(tag.Key); err != nil {
			return err
		}
		if !isTagText(tag.Value, maxTagValueLength) {
			return fault.Invalid("The Tag Value provided is invalid, Value: %s", quoteTagText(tag.Value))
		}
		if _, repeated := added[*tag.Key]; repeated {
			return fault.Invalid("Duplicate Tag Keys provided as input: Duplicate Tag Key found %s", *tag.Key)
		}
		added[*tag.Key] = *tag.Value
	}
	if len(added) == 0 {
		return nil
	}
	if t.Tags == nil {
		t.Tags = map[string]string{}
	}
	maps.Copy(t.Tags, added)
	return checkTagLimits(t.Tags)
}

func checkTagLimits(tags map[string]string) error {
	size := 0
	for key, value := range tags {
		size += len(key) + len(value)
	}
	switch {
	case len(tags) > maxTags:
		return fault.Invalid("Number of Tags exceed the current limit for the provided ResourceArn")
	case size > maxTagBytes:
		return fault.Invalid("Tag set size %d bytes is above max size limit of %d bytes", size, maxTagBytes)
	}
	return nil
}

// A resource is what a ResourceArn names: a table or a stream.
type resource struct {
	table  *catalog.Table
	stream *catalog.Stream
}

func (c *call) resource(arn *string) (r resource, err error) {
	var v constraints
	if !v.required("resourceArn", arn != nil) {
		return r, v.err()
	}
	path, ok := parseARN(*arn)
	name, label, isStream := strings.Cut(path, "/stream/")
	switch {
	case !ok || strings.Contains(name, "/"):
		return r, fault.Invalid("Invalid TableArn: Invalid ResourceArn provided as input %.*s", maxQuoted, *arn)
	case isStream:
		r.stream = c.catalog.Stream(name, label)
	default:
		r.table = c.catalog.Table(name)
	}
	switch {
	case r != resource{}:
		return r, nil
	case !strings.Contains(*arn, ":"+account+":"): // AWS does not say what another account has
		return r, fault.New(fault.AccessDenied, "Access is denied to the resource %.*s", maxQuoted, *arn)
	}
	return r, fault.New(fault.ResourceNotFound, "Requested resource not found: ResourceArn: %.*s not found", maxQuoted, *arn)
}

type tagRequest struct {
	ResourceArn *string
	Tags        []tag
	TagKeys     []string
	NextToken   string
}

// tagged returns the table that a request's ARN names.
func (c *call) tagged(in *tagRequest) (*catalog.Table, error) {
	r, err := c.resource(in.ResourceArn)
	if r.stream != nil {
		return nil, fault.Invalid("Tags on a stream are not supported by this server")
	}
	return r.table, err
}

func (c *call) retag(in *tagRequest, edit func(*catalog.Table) error) (any, error) {
	t, err := c.tagged(in)
	if err != nil {
		return nil, err
	}
	_, err = c.alter(t.Name, edit)
	return noBody{}, err
}

func (c *call) tagResource(in *tagRequest) (any, error) {
	return c.retag(in, func(t *catalog.Table) error {
		if len(in.Tags) == 0 {
			return fault.Invalid("Atleast one Tag needs to be provided as Input.")
		}
		return addTags(t, in.Tags)
	})
}

func (c *call) untagResource(in *tagRequest) (any, error) {
	return c.retag(in, func(t *catalog.Table) error {
		if len(in.TagKeys) == 0 {
			return fault.Invalid("Atleast one Tag Key needs to be provided as Input.")
		}
		for _, key := range in.TagKeys {
			if err := checkTagKey(&key); err != nil {
				return err
			}
			delete(t.Tags, key)
		}
		return nil
	})
}

func (c *call) listTags(in *tagRequest) (any, error) {
	t, err := c.tagged(in)
	if err != nil {
		return nil, err
	}
	if in.NextToken != "" {
		return nil, fault.Invalid("Invalid NextToken: all of a table's tags come in one reply")
	}
	tags := []tag{}
	for _, key := range slices.Sorted(maps.Keys(t.Tags)) {
		tags = append(tags, tag{&key, new(t.Tags[key])})
	}
	return struct{ Tags []tag }{tags}, nil
}
