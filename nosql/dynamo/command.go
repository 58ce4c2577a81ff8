package dynamo

import (
	"encoding/json"
	"maps"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
)

type schemaInput interface {
	*dynamodb.CreateTableInput | *dynamodb.UpdateTableInput | *dynamodb.UpdateTimeToLiveInput
}

// command writes a request as the AWS CLI takes it. No name in it can hold a quote.
func command[Input schemaInput](verb string, input Input) string {
	// These inputs are plain data, with the API's own field names.
	full, _ := json.Marshal(input)
	var tree any
	_ = json.Unmarshal(full, &tree)
	dropUnset(tree)
	brief, _ := json.Marshal(tree)
	return "aws dynamodb " + verb + " --cli-input-json '" + string(brief) + "'"
}

func dropUnset(tree any) {
	switch node := tree.(type) {
	case map[string]any:
		maps.DeleteFunc(node, func(_ string, child any) bool {
			dropUnset(child)
			return child == nil || child == ""
		})
	case []any:
		for _, child := range node {
			dropUnset(child)
		}
	}
}
