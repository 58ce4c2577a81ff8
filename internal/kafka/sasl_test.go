package kafka_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/kafka"
)

func password() (string, error) { return "hunter2", nil }

func TestABrokerBeyondThisMachineIsNotToldAPasswordInClear(t *testing.T) {
	mechanism := kafka.LoopbackOnly{Mechanism: kafka.Plain("u", password)}
	for address, told := range map[string]bool{
		"127.0.0.1:9092": true, "[::1]:9092": true, "LocalHost:9092": true, "kafka.example:9092": false, "localhost.example:9092": false, "192.0.2.1:9092": false,
	} {
		_, greeting, err := mechanism.Authenticate(context.Background(), address) // which only composes the message
		if told {
			assert.Contains(t, string(greeting), "hunter2", address)
		} else {
			assert.ErrorIs(t, err, kafka.ErrExposed, address)
			assert.Empty(t, greeting)
		}
	}
}

// issuer numbers its tokens, and adds more to each answer.
func issuer(t *testing.T, more string) *kafka.Tokens {
	var issued atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		response.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(response, `{"access_token":"token-%d"%s}`, issued.Add(1), more)
	}))
	t.Cleanup(server.Close)
	return kafka.NewTokens(server.URL, "client", password, nil)
}

func TestConnectionsShareAToken(t *testing.T) {
	tokens := issuer(t, `,"expires_in":3600`)
	var connecting sync.WaitGroup
	for range 10 {
		connecting.Go(func() {
			token, err := tokens.Token(t.Context())
			assert.NoError(t, err)
			assert.Equal(t, "token-1", token)
		})
	}
	connecting.Wait()
}

func TestATokenOfUnknownLifeIsNotKept(t *testing.T) {
	tokens := issuer(t, "")
	for _, want := range []string{"token-1", "token-2"} {
		token, err := tokens.Token(t.Context())
		require.NoError(t, err)
		assert.Equal(t, want, token)
	}
}

func TestTheClientsSecretFollowsNoRedirect(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		assert.Equal(t, "/token", request.URL.Path)
		http.Redirect(response, request, "/elsewhere", http.StatusTemporaryRedirect)
	}))
	tokens := kafka.NewTokens(server.URL+"/token?key=hunter2", "client", password, nil)
	_, err := tokens.Token(t.Context())
	assert.ErrorContains(t, err, "the server answered 307")

	server.Close()
	_, err = tokens.Token(t.Context())
	require.ErrorContains(t, err, "connection refused")
	assert.NotContains(t, err.Error(), "hunter2")
}
