package fault

import (
	"errors"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// AWS validates with two layers, which refuse the same requests in different words.
// Messages are the current layer's, and an operation that AWS still serves with the
// older one asks for that.

// WithOlder returns a copy of an exception that the older layer words otherwise.
func WithOlder(err error, older string) error {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		return err
	}
	return &Error{Type: e.Type, Message: e.Message, older: older}
}

// Older returns an error in the older layer's words.
func Older(err error) error {
	if e, ok := errors.AsType[*Error](err); ok && e.older != "" {
		return &Error{Type: e.Type, Message: e.older}
	}
	return err
}

var counted = regexp.MustCompile(`^\d+ validation errors? detected: `)

// Enveloped returns a ValidationException counted as one violation, unless it has a count already.
// It returns any other error as it is.
func Enveloped(err error) error {
	if e, ok := errors.AsType[*Error](err); ok && e.Type == Validation && !counted.MatchString(e.Message) {
		return Invalid("1 validation error detected: %s", e.Message)
	}
	return err
}

// A Shape is what the API's model has at some place in a request, by its name there.
type Shape string

// The shapes of the model.
const (
	String         Shape = "String"
	Boolean        Shape = "Boolean"
	Integer        Shape = "Integer"
	Long           Shape = "Long"
	Double         Shape = "Double"
	Blob           Shape = "Blob"
	List           Shape = "List"
	Map            Shape = "Map"
	Structure      Shape = "Structure"
	AttributeValue Shape = "AttributeValue"
)

// WrongType refuses a JSON value of the wrong kind. Only a number's text is needed.
func WrongType(found jsontext.Kind, text string, want Shape) error {
	return &Error{Type: Serialization, Message: wrongType(found, text, want)}
}

func wrongType(found jsontext.Kind, text string, want Shape) string {
	switch found {
	case '{':
		return "Start of structure or map found where not expected"
	case '[':
		return unexpectedList(want)
	}
	switch want {
	case Blob:
		return "only base-64-encoded strings are convertible to bytes"
	case List, Map, Structure:
		return "Unexpected field type"
	case AttributeValue:
		return "Unexpected value type in payload"
	}
	token := "STRING_VALUE"
	switch {
	case found == '"' && want == Boolean:
		return "Unexpected token received from parser"
	case found == 'n':
		token = "NULL_VALUE"
	case found == 't':
		token = "TRUE_VALUE"
	case found == 'f':
		token = "FALSE_VALUE"
	case found == '0' && strings.ContainsAny(text, ".eE"):
		token = "DECIMAL_VALUE"
	case found == '0':
		token = "NUMBER_VALUE"
	}
	return token + " cannot be converted to " + string(want)
}

func unexpectedList(want Shape) string {
	const unrecognized = "Unrecognized collection type class "
	switch want {
	case Map, Structure:
		return "Start of list found where not expected"
	case Blob:
		return unrecognized + "java.nio.ByteBuffer"
	case AttributeValue:
		return unrecognized + "com.amazonaws.dynamodb.v20120810.AttributeValue"
	}
	return unrecognized + "java.lang." + string(want)
}

// Base64 refuses text that is not the encoding of any bytes.
func Base64(text string) error {
	if len(text)%4 != 0 {
		return New(Serialization, "Base64 encoded length is expected a multiple of 4 bytes but found: %d", len(text))
	}
	return New(Serialization, "Invalid last non-pad Base64 character dectected") // as AWS spells it
}
