package testenv

import (
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func answer(t *testing.T, request *http.Request) string {
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, string(body))
	return string(body)
}

func TestDynamoPointsTheSDKAtAnEmulator(t *testing.T) {
	t.Parallel()
	assert.Regexp(t, `^dynamodb://\w+$`, Dynamo(t))
	assert.Equal(t, "true", os.Getenv("AWS_EC2_METADATA_DISABLED"))

	request, err := http.NewRequest(http.MethodPost, os.Getenv("AWS_ENDPOINT_URL_DYNAMODB"), strings.NewReader("{}"))
	require.NoError(t, err)
	request.Header.Set("X-Amz-Target", "DynamoDB_20120810.ListTables")
	request.Header.Set("Content-Type", "application/x-amz-json-1.0")
	assert.Contains(t, answer(t, request), "TableNames")
}

func TestFirestorePointsTheSDKAtAnEmptyProject(t *testing.T) {
	t.Parallel()
	project, database, _ := strings.Cut(strings.TrimPrefix(Firestore(t), "firestore://"), "/")

	request, err := http.NewRequest(http.MethodGet, "http://"+os.Getenv("FIRESTORE_EMULATOR_HOST")+
		"/v1/projects/"+project+"/databases/"+database+"/documents/things", nil)
	require.NoError(t, err)
	assert.JSONEq(t, "{}", answer(t, request))
}

func TestSpannerCreatesTheDatabase(t *testing.T) {
	t.Parallel()
	parts := strings.Split(strings.TrimPrefix(Spanner(t), "spanner://"), "/")
	require.Len(t, parts, 3)
	database := "projects/" + parts[0] + "/instances/" + parts[1] + "/databases/" + parts[2]

	host := os.Getenv("SPANNER_EMULATOR_HOST")
	require.NoError(t, callGRPC(host, databaseAdmin+"GetDatabase", protoStrings(database)))
	assert.ErrorContains(t, callGRPC(host, databaseAdmin+"GetDatabase", protoStrings(database+"x")), "not found")
}
