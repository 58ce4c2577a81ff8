package mongo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/address"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"

	"github.com/reprise/reprise/boxes"
)

// clearedPool returns the library's unexported error with no label, as a call gets it
// that is waiting for a connection when another call finds the server gone.
func clearedPool(t *testing.T) (err error) {
	notMongo := httptest.NewServer(http.NotFoundHandler())
	defer notMongo.Close()
	server, err := topology.ConnectServer(address.Address(notMongo.Listener.Addr().String()), nil, bson.NewObjectID(), time.Second)
	require.NoError(t, err)
	defer func() { assert.NoError(t, server.Disconnect(context.Background())) }()
	require.Eventually(t, func() bool {
		conn, failure := server.Connection(t.Context())
		if failure == nil {
			_ = conn.Close()
		}
		err = errors.Unwrap(failure)
		return err != nil && strings.Contains(err.Error(), "was cleared")
	}, time.Minute, time.Millisecond)
	return err
}

func TestAClearedConnectionPoolIsAnOutage(t *testing.T) {
	assert.Equal(t, boxes.Unavailable, classify(fmt.Errorf("saving: %w", clearedPool(t))))
}

// paymentError is a handler's own, with a method that many clients' errors have.
type paymentError struct{ retryable bool }

func (paymentError) Error() string     { return "declined" }
func (e paymentError) Retryable() bool { return e.retryable }

// An outage spends no attempt, so the message would never become a dead letter.
func TestAHandlersErrorWithARetryableMethodIsNoOutage(t *testing.T) {
	for _, err := range []error{paymentError{false}, paymentError{true}, &paymentError{true}} {
		assert.Equal(t, boxes.Unclassified, classify(fmt.Errorf("charging: %w", err)))
	}
}
