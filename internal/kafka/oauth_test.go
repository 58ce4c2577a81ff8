package kafka

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) { return t(request) }

func TestATokenIsRenewedHalfwayAndOutlastsAnOutageOfItsIssuer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		issued, down := 0, false
		tokens := NewTokens("https://issuer.example/token", "client", func() (string, error) { return "secret", nil }, nil)
		tokens.client.Transport = transport(func(*http.Request) (*http.Response, error) {
			if down {
				return nil, errors.New("the issuer is down")
			}
			issued++
			answer := httptest.NewRecorder()
			answer.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(answer, `{"access_token":"token-%d","expires_in":3600}`, issued)
			return answer.Result(), nil
		})
		after := func(wait time.Duration) string {
			time.Sleep(wait)
			token, err := tokens.Token(t.Context())
			if err != nil {
				return err.Error()
			}
			return token
		}
		assert.Equal(t, "token-1", after(0))
		assert.Equal(t, "token-1", after(29*time.Minute))
		assert.Equal(t, "token-2", after(2*time.Minute))
		down = true
		assert.Equal(t, "token-2", after(59*time.Minute))
		assert.Contains(t, after(2*time.Minute), "the issuer is down")
	})
}
