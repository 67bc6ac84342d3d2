package tree

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// A string is matched too, so that what looks like a comment or a comma within it is left alone.
var (
	jsonComments   = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|//.*|(?s:/\*.*?\*/)`)
	trailingCommas = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|,\s*[\]}]`)
)

// ParseJSON returns the values that follow one another in a text, which may have comments and trailing commas.
func ParseJSON(file string, text []byte) ([]*Node, error) {
	values, err := parseStrictJSON(file, text)
	if !errors.Is(err, errNotJSON) {
		return values, err
	}
	text = jsonComments.ReplaceAllFunc(text, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return append(bytes.Repeat([]byte("\n"), bytes.Count(match, []byte("\n"))), ' ')
	})
	text = trailingCommas.ReplaceAllFunc(text, func(match []byte) []byte { return bytes.TrimPrefix(match, []byte(",")) })
	return parseStrictJSON(file, text)
}

var errNotJSON = errors.New("the JSON is not valid")

func parseStrictJSON(file string, text []byte) (values []*Node, err error) {
	p := jsonParser{Decoder: jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true)), text: text, at: Position{file, 1}}
	for {
		value, err := p.value()
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		if malformed, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return nil, p.advance(malformed.ByteOffset).Errorf("%w: %w", errNotJSON, malformed.Err)
		}
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
}

type jsonParser struct {
	*jsontext.Decoder
	text []byte
	// at is the position of the byte at offset.
	at     Position
	offset int64
	count  int
}

func (p *jsonParser) advance(to int64) Position {
	to = min(max(to, p.offset), int64(len(p.text)))
	p.at.Line += bytes.Count(p.text[p.offset:to], []byte("\n"))
	p.offset = to
	return p.at
}

func (p *jsonParser) value() (*Node, error) {
	token, err := p.ReadToken()
	if err != nil {
		return nil, err
	}
	at := p.advance(p.InputOffset())
	p.count++
	if p.count > maxJSONValues {
		return nil, at.Errorf("the file has more than %d values: load so many items with `anillo import`", maxJSONValues)
	}
	switch token.Kind() {
	case 'n':
		return at.Scalar(Null, ""), nil
	case 't', 'f':
		return at.Scalar(Bool, token.String()), nil
	case '0':
		return at.Scalar(Number, token.String()), nil
	case '"':
		return at.Scalar(String, token.String()), nil
	case '[':
		return p.parts(at.List(), ']')
	}
	return p.parts(at.Map(), '}')
}

func (p *jsonParser) parts(n *Node, end jsontext.Kind) (*Node, error) {
	if p.StackDepth() > MaxDepth {
		return nil, tooDeep(n.Position)
	}
	for p.PeekKind() != end {
		var name string
		if n.Kind == Map {
			token, err := p.ReadToken()
			if err != nil {
				return nil, err
			}
			name = token.String()
		}
		value, err := p.value()
		switch {
		case err != nil:
			return nil, err
		case n.Kind == Map:
			n.Set(name, value)
		default:
			n.values = append(n.values, value)
		}
	}
	_, err := p.ReadToken()
	return n, err
}

func tooDeep(at Position) error {
	return at.Errorf("values are nested more than %d deep", MaxDepth)
}

var yamlErrorPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// ParseYAML returns the documents of a text. It expands aliases, and spells CloudFormation's short tags out.
func ParseYAML(file string, text []byte) (documents []*Node, err error) {
	p := yamlParser{file: file}
	for d := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := d.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, yamlError(file, text, err)
		}
		value, err := p.value(document.Content[0], 0)
		if err != nil {
			return nil, err
		}
		if !value.Missing() {
			documents = append(documents, value)
		}
	}
}

var (
	// For these the library counts lines from 0, and names where the map or the list begins.
	grammarError = regexp.MustCompile(`^did not find expected (key|node content|'-'|','|<document)`)
	tabIndent    = regexp.MustCompile(`(?m)^ *\t\s*[^\s#]`)
)

func yamlError(file string, text []byte, err error) error {
	at, cause := Position{File: file}, err.Error()
	if prefix := yamlErrorPrefix.FindStringSubmatch(cause); prefix != nil {
		at.Line, _ = strconv.Atoi(prefix[1]) // not every error has a line
		cause = cause[len(prefix[0]):]
	}
	if grammarError.MatchString(cause) {
		at.Line++
		cause += " here or below"
	}
	// The parser names the line of the tab, or the one before it.
	if tab := tabIndent.FindIndex(text); tab != nil {
		line := 1 + bytes.Count(text[:tab[0]], []byte("\n"))
		if line == at.Line || line == at.Line+1 {
			at.Line, cause = line, "it is indented with a tab, where only spaces are allowed"
		}
	}
	return at.Errorf("the YAML is not valid: %s", cause)
}

type yamlParser struct {
	file  string
	count int
}

func (p *yamlParser) value(y *yaml.Node, depth int) (*Node, error) {
	at := Position{p.file, y.Line}
	p.count += 1 + len(y.Value)/bytesPerValue
	switch {
	case depth > MaxDepth:
		return nil, tooDeep(at)
	case p.count > MaxExpanded:
		return nil, at.Errorf("with its aliases expanded, the file has more than %d values", MaxExpanded)
	case y.Kind == yaml.AliasNode:
		return p.value(y.Alias, depth+1)
	}
	n, err := p.untagged(y, at, depth)
	function, tagged := strings.CutPrefix(y.Tag, "!")
	if err != nil || !tagged || function == "" || function[0] == '!' {
		return n, err
	}
	if function != "Ref" && function != "Condition" {
		function = "Fn::" + function
	}
	return at.Map().Set(function, n), nil
}

func (p *yamlParser) untagged(y *yaml.Node, at Position, depth int) (*Node, error) {
	if y.Kind == yaml.ScalarNode {
		return yamlScalar(y, at), nil
	}
	parts := make([]*Node, len(y.Content))
	for i, part := range y.Content {
		var err error
		if parts[i], err = p.value(part, depth+1); err != nil {
			return nil, err
		}
	}
	if y.Kind == yaml.SequenceNode {
		return at.List(parts...), nil
	}
	n := at.Map()
	for i := 0; i < len(parts); i += 2 {
		if y.Content[i].Tag == "!!merge" {
			n.inherit(parts[i+1])
		} else {
			n.Set(parts[i].Text, parts[i+1])
		}
	}
	return n, nil
}

// inherit does what YAML's << does: a member of the map's own wins, and then that of the first source.
func (n *Node) inherit(sources *Node) {
	for _, source := range sources.OneOrMany() {
		for name, value := range source.Members() {
			if n.find(name) < 0 {
				n.Set(name, value)
			}
		}
	}
}

func yamlScalar(y *yaml.Node, at Position) *Node {
	switch y.ShortTag() {
	case "!!null":
		return at.Scalar(Null, "")
	case "!!bool":
		return at.Scalar(Bool, strings.ToLower(y.Value))
	case "!!int", "!!float":
		return at.Scalar(Number, y.Value)
	case "!!binary":
		return at.Scalar(Binary, strings.Join(strings.Fields(y.Value), ""))
	}
	return at.Scalar(String, y.Value)
}

// AppendJSON appends a value that has no unknown part.
func (n *Node) AppendJSON(dst []byte) []byte {
	switch n.Kind {
	case Null:
		return append(dst, "null"...)
	case Bool, Number:
		return append(dst, n.Text...)
	case List, Map:
		return n.appendParts(dst)
	}
	return appendQuoted(dst, n.Text)
}

func (n *Node) appendParts(dst []byte) []byte {
	brackets := "[]"
	if n.Kind == Map {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for i, value := range n.values {
		if i > 0 {
			dst = append(dst, ',')
		}
		if n.Kind == Map {
			dst = append(appendQuoted(dst, n.names[i]), ':')
		}
		dst = value.AppendJSON(dst)
	}
	return append(dst, brackets[1])
}

func appendQuoted(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // it mends what is not UTF-8, which both parsers refuse anyway
	return dst
}
