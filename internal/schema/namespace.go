package schema

import "strings"

// DynamoKeyspace holds the tables of the DynamoDB API, but for those of a namespace. It is made with
// the first of them, but permissions can name it before then, and CQL cannot take its name.
const DynamoKeyspace = "dynamodb"

// namespacePrefix has a slash, which the name of a user's keyspace cannot.
const namespacePrefix = DynamoKeyspace + "/"

// NamespaceKeyspace returns the keyspace of a DynamoDB namespace. The empty one is that of a node without namespaces.
func NamespaceKeyspace(namespace string) string {
	if namespace == "" {
		return DynamoKeyspace
	}
	return namespacePrefix + namespace
}

// NamespaceOf undoes NamespaceKeyspace. It reports false for a keyspace of CQL.
func NamespaceOf(keyspace string) (namespace string, ok bool) {
	if keyspace == DynamoKeyspace {
		return "", true
	}
	if namespace, ok := strings.CutPrefix(keyspace, namespacePrefix); ok {
		return namespace, true
	}
	return "", false
}
