package console_test

import (
	"cmp"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/console"
	"github.com/reprise/reprise/internal/kafka"
	"github.com/reprise/reprise/internal/testenv/workertest"
	"github.com/reprise/reprise/worker"
)

const token = "0123456789abcdef"

// serve returns the URL of a console. Unless it has a Wait, it is as patient as tests must be.
func serve(t *testing.T, rig *workertest.Rig, page *console.Console) string {
	page.Cluster, page.ControlTopic, page.Wait = kafka.Cluster{Brokers: rig.Brokers}, rig.ControlTopic(), cmp.Or(page.Wait, workertest.Patience)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ended := make(chan error, 1)
	go func() { ended <- page.Serve(t.Context(), listener) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
	return "http://" + listener.Addr().String()
}

type answer struct {
	status int
	header http.Header
	body   string
}

// request takes headers as names and values in turn.
func request(t *testing.T, method, url, body string, headers ...string) answer {
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return answer{response.StatusCode, response.Header, string(content)}
}

func TestOtherSitesAndForeignHostsAreRefused(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	rig.Start("shop")
	url := serve(t, rig, &console.Console{})
	for _, test := range []struct {
		name, value string
		status      int
	}{
		{"Origin", url, http.StatusOK},
		{"Host", "LOCALHOST:8000", http.StatusOK},
		{"Host", "[::1]:8000", http.StatusOK},
		{"Origin", "http://other.example", http.StatusForbidden},
		{"Sec-Fetch-Site", "cross-site", http.StatusForbidden},
		{"Sec-Fetch-Site", "same-site", http.StatusForbidden},
		{"Host", "other.example", http.StatusForbidden},
		{"Host", "localhost.other.example", http.StatusForbidden},
		{"Host", "192.0.2.1", http.StatusForbidden},
		{"Content-Type", "text/plain", http.StatusBadRequest},
	} {
		assert.Equal(t, test.status, request(t, "POST", url+"/api/overview", "{}", test.name, test.value).status, test)
	}
	assert.Equal(t, http.StatusNotFound, request(t, "GET", url+"/api/overview", "").status)
	assert.Equal(t, http.StatusForbidden, request(t, "GET", url, "", "Host", "other.example").status)
	assert.Contains(t, request(t, "GET", url, "").header.Get("Content-Security-Policy"), "default-src 'none'")
}

func TestAWorkersConsoleAsksForItsToken(t *testing.T) {
	t.Parallel()
	rig := workertest.Embedded(t)
	rig.StartWith(rig.Config("shop", "CONSOLE_ADDR=127.0.0.1:0", "CONSOLE_TOKEN="+token, "CONSOLE_HOSTS=ops.example"))
	url := servedURL(rig) + "/api/overview"

	assert.Equal(t, http.StatusUnauthorized, request(t, "POST", url, "{}").status)
	assert.Equal(t, http.StatusUnauthorized, request(t, "POST", url, "{}", "Authorization", "Bearer "+token[1:]).status)
	assert.Equal(t, http.StatusForbidden, request(t, "POST", url, "{}", "Authorization", "Bearer "+token, "Host", "other.example").status)
	for _, host := range []string{"ops.example:443", "192.0.2.1:9465"} {
		rig.Await("the service is listed", func() bool {
			return strings.Contains(request(t, "POST", url, "{}", "Authorization", "Bearer "+token, "Host", host).body, `"workers"`)
		})
	}
	assert.NotContains(t, rig.Log.String(), token)
	assert.Contains(t, request(t, "POST", url, "{}", "Authorization", "Bearer "+token).body, `"bodies":false`)
}

func TestAnyAddressButLoopbackNeedsAToken(t *testing.T) {
	t.Parallel()
	rig := workertest.New(t, []string{"127.0.0.1:9092"}, nil, "memory://")
	for settings, problem := range map[string]string{
		"CONSOLE_ADDR=localhost:9465":                             "",
		"CONSOLE_ADDR=[::1]:9465":                                 "",
		"CONSOLE_ADDR=:9465 CONSOLE_TOKEN=" + token:               "",
		"CONSOLE_ADDR=:9465":                                      "CONSOLE_TOKEN: is required",
		"CONSOLE_ADDR=0.0.0.0:9465":                               "CONSOLE_TOKEN: is required",
		"CONSOLE_ADDR=ops.example:9465":                           "CONSOLE_TOKEN: is required",
		"CONSOLE_ADDR=127.0.0.1:9465 CONSOLE_HOSTS=ops.example":   "CONSOLE_TOKEN: is required",
		"CONSOLE_ADDR=:9465 CONSOLE_TOKEN=short":                  "at least 16",
		"CONSOLE_ADDR=9465":                                       "takes host:port",
		"CONSOLE_ADDR=[::1]:9465 CONSOLE_HOSTS=https://a.example": "no scheme",
	} {
		if _, err := worker.Load(rig.Environ("shop", strings.Fields(settings)...)); problem == "" {
			assert.NoError(t, err, settings)
		} else {
			assert.ErrorContains(t, err, problem, settings)
		}
	}
}
