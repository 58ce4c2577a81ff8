// Package msk authenticates with Amazon MSK by IAM. It stands apart from package worker so
// that only a program that names it links the AWS SDK:
//
//	settings.Kafka.SASL.IAM = msk.IAM()
package msk

import (
	"context"
	"fmt"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/twmb/franz-go/pkg/sasl"
	mskiam "github.com/twmb/franz-go/pkg/sasl/aws"
)

// IAM signs with the credentials that the AWS SDK finds in its usual places, and renews.
// It looks for nothing until a connection needs it.
func IAM() sasl.Mechanism {
	load := sync.OnceValues(func() (aws.Config, error) { return config.LoadDefaultConfig(context.Background()) })
	return mskiam.ManagedStreamingIAM(func(ctx context.Context) (mskiam.Auth, error) {
		settings, err := load()
		if err != nil {
			return mskiam.Auth{}, fmt.Errorf("loading the AWS settings: %w", err)
		}
		keys, err := settings.Credentials.Retrieve(ctx)
		if err != nil {
			return mskiam.Auth{}, fmt.Errorf("finding AWS credentials: %w", err)
		}
		return mskiam.Auth{AccessKey: keys.AccessKeyID, SecretKey: keys.SecretAccessKey, SessionToken: keys.SessionToken, UserAgent: "reprise"}, nil
	})
}
