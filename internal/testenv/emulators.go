package testenv

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/testenv/servers"
)

// Dynamo returns a dynamodb:// URL with a table prefix that is not in use. It
// points the AWS SDK, in this process and its children, at the emulator.
func Dynamo(t testing.TB) string {
	t.Helper()
	setenv(t, map[string]string{
		"AWS_ENDPOINT_URL_DYNAMODB": locate(t, servers.SharedDynamo),
		"AWS_REGION":                "us-east-1",
		"AWS_ACCESS_KEY_ID":         "test",
		"AWS_SECRET_ACCESS_KEY":     "test",
		"AWS_EC2_METADATA_DISABLED": "true",

		// A developer's own account must play no part.
		"AWS_SESSION_TOKEN":                   "",
		"AWS_PROFILE":                         "",
		"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false",
	})
	return "dynamodb://" + Name("test")
}

// Firestore returns a firestore:// URL of an empty project. It points Google's
// SDK, in this process and its children, at the emulator.
func Firestore(t testing.TB) string {
	t.Helper()
	setenv(t, map[string]string{"FIRESTORE_EMULATOR_HOST": locate(t, servers.SharedFirestore)})
	return "firestore://" + Name("test") + "/(default)"
}

// setenv sets variables for good, since t.Setenv refuses parallel tests. Every
// test sets the same values.
func setenv(t testing.TB, variables map[string]string) {
	t.Helper()
	for name, value := range variables {
		if os.Getenv(name) != value {
			require.NoError(t, os.Setenv(name, value))
		}
	}
}
