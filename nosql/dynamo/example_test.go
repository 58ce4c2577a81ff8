package dynamo_test

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/reprise/reprise/dispatcher"
	"github.com/reprise/reprise/message"
	"github.com/reprise/reprise/nosql/dynamo"
	"github.com/reprise/reprise/worker"
)

func ExampleStage() {
	type Order struct{ ID string }
	orders, payments := message.Topic[Order]("orders"), message.Topic[Order]("payments")

	place := func(_ context.Context, req *dispatcher.Request[Order]) error {
		err := dynamo.Stage(req, types.TransactWriteItem{Put: &types.Put{
			TableName:           aws.String("orders"),
			Item:                map[string]types.AttributeValue{"id": &types.AttributeValueMemberS{Value: req.Body.ID}},
			ConditionExpression: aws.String("attribute_not_exists(id)"),
		}})
		if err != nil {
			return err
		}
		return req.Post(payments.New(req.Body.ID, req.Body))
	}
	worker.Main(dynamo.Open, dispatcher.Handle("place-order", orders, place))
}
