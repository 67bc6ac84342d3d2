package dynamo

const (
	tablesTarget  = "DynamoDB_20120810."
	streamsTarget = "DynamoDBStreams_20120810."
)

var operations = map[string]operation{
	tablesTarget + "CreateTable":           decoded((*call).createTable),
	tablesTarget + "DescribeTable":         decoded((*call).describeTable),
	tablesTarget + "UpdateTable":           decoded((*call).updateTable),
	tablesTarget + "DeleteTable":           decoded((*call).deleteTable),
	tablesTarget + "ListTables":            decoded((*call).listTables),
	tablesTarget + "TagResource":           decoded((*call).tagResource),
	tablesTarget + "UntagResource":         decoded((*call).untagResource),
	tablesTarget + "ListTagsOfResource":    decoded((*call).listTags),
	tablesTarget + "UpdateTimeToLive":      decoded((*call).updateTimeToLive),
	tablesTarget + "DescribeTimeToLive":    decoded((*call).describeTimeToLive),
	tablesTarget + "DescribeLimits":        decoded((*call).describeLimits),
	tablesTarget + "DescribeEndpoints":     decoded((*call).describeEndpoints),
	tablesTarget + "GetItem":               decoded((*call).getItem),
	tablesTarget + "PutItem":               decoded((*call).putItem),
	tablesTarget + "UpdateItem":            decoded((*call).updateItem),
	tablesTarget + "DeleteItem":            decoded((*call).deleteItem),
	tablesTarget + "BatchGetItem":          decoded((*call).batchGetItem),
	tablesTarget + "BatchWriteItem":        decoded((*call).batchWriteItem),
	tablesTarget + "Query":                 decoded((*call).query),
	tablesTarget + "Scan":                  decoded((*call).scan),
	tablesTarget + "TransactGetItems":      decoded((*call).transactGetItems),
	tablesTarget + "TransactWriteItems":    decoded((*call).transactWriteItems),
	tablesTarget + "ExecuteStatement":      decoded((*call).executeStatement),
	tablesTarget + "BatchExecuteStatement": decoded((*call).batchExecuteStatement),
	tablesTarget + "ExecuteTransaction":    decoded((*call).executeTransaction),
	streamsTarget + "ListStreams":          decoded((*call).listStreams),
	streamsTarget + "DescribeStream":       decoded((*call).describeStream),
	streamsTarget + "GetShardIterator":     decoded((*call).getShardIterator),
	streamsTarget + "GetRecords":           decoded((*call).getRecords),

	tablesTarget + "PutResourcePolicy":           decoded((*call).putResourcePolicy),
	tablesTarget + "GetResourcePolicy":           decoded((*call).getResourcePolicy),
	tablesTarget + "DeleteResourcePolicy":        decoded((*call).deleteResourcePolicy),
	tablesTarget + "UpdateContributorInsights":   decoded((*call).updateContributorInsights),
	tablesTarget + "DescribeContributorInsights": decoded((*call).describeContributorInsights),
	tablesTarget + "ListContributorInsights":     decoded((*call).listContributorInsights),

	tablesTarget + "CreateBackup":              withoutNamespaces(decoded((*call).createBackup)),
	tablesTarget + "DescribeBackup":            withoutNamespaces(decoded((*call).describeBackup)),
	tablesTarget + "ListBackups":               withoutNamespaces(decoded((*call).listBackups)),
	tablesTarget + "DeleteBackup":              withoutNamespaces(decoded((*call).deleteBackup)),
	tablesTarget + "RestoreTableFromBackup":    withoutNamespaces(decoded((*call).restoreTableFromBackup)),
	tablesTarget + "RestoreTableToPointInTime": withoutNamespaces(decoded((*call).restoreTableToPointInTime)),
	tablesTarget + "DescribeContinuousBackups": decoded((*call).describeContinuousBackups),
	tablesTarget + "UpdateContinuousBackups":   decoded((*call).updateContinuousBackups),

	tablesTarget + "ImportTable":              withoutNamespaces(decoded((*call).importTable)),
	tablesTarget + "DescribeImport":           withoutNamespaces(decoded((*call).describeImport)),
	tablesTarget + "ListImports":              withoutNamespaces(decoded((*call).listImports)),
	tablesTarget + "ExportTableToPointInTime": withoutNamespaces(decoded((*call).exportTable)),
	tablesTarget + "DescribeExport":           withoutNamespaces(decoded((*call).describeExport)),
	tablesTarget + "ListExports":              withoutNamespaces(decoded((*call).listExports)),
}
