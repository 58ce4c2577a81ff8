package kafka

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/semaphore"
)

// Tokens fetches tokens by OAuth's client-credentials grant. All connections share one.
type Tokens struct {
	grant  clientcredentials.Config
	secret Source
	client *http.Client

	turn    *semaphore.Weighted
	token   *oauth2.Token
	renewAt time.Time
}

// NewTokens fetches nothing yet.
func NewTokens(tokenURL, clientID string, secret Source, scopes []string) *Tokens {
	return &Tokens{
		grant:  clientcredentials.Config{TokenURL: tokenURL, ClientID: clientID, Scopes: scopes},
		secret: secret, turn: semaphore.NewWeighted(1),
		// A redirect would take the client's secret along.
		client: &http.Client{Timeout: dialTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}
}

// Token renews halfway through a token's life, since a broker ends a session when its token
// expires. Until then the old one stands in for a renewal that fails.
func (t *Tokens) Token(ctx context.Context) (string, error) {
	if err := t.turn.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer t.turn.Release(1)
	if now := time.Now(); !now.Before(t.renewAt) {
		if fresh, err := t.fetch(ctx); err == nil {
			t.token, t.renewAt = fresh, now.Add(max(fresh.Expiry.Sub(now), 0)/2)
		} else if t.token == nil || !time.Now().Before(t.token.Expiry) {
			return "", fmt.Errorf("fetching an OAuth token: %w", err)
		}
	}
	return t.token.AccessToken, nil
}

// fetch quotes neither the URL nor the answer in its errors: a server may echo what it was sent.
func (t *Tokens) fetch(ctx context.Context) (token *oauth2.Token, err error) {
	if t.grant.ClientSecret, err = t.secret(); err != nil {
		return nil, err
	}
	token, err = t.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, t.client))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return nil, fmt.Errorf("the server answered %d, with the error %.40q", refused.Response.StatusCode, refused.ErrorCode)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err
	}
	return token, err
}
