package mongo

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"

	"github.com/reprise/reprise/boxes"
)

const (
	labelTransient     = "TransientTransactionError"
	labelUnknownCommit = "UnknownTransactionCommitResult"

	codeBadValue               = 2
	codeUnauthorized           = 13
	codeAuthenticationFailed   = 18
	codeLockTimeout            = 24
	codeNamespaceExists        = 48
	codeCommandNotFound        = 59
	codeWriteConflict          = 112
	codeCommandNotSupported    = 115
	codeNotInTransaction       = 263
	codeTemporarilyUnavailable = 365
	codeTransactionTooLarge    = 388
	codeDuplicateKey           = 11000
	codeAtlasError             = 8000
)

var outageLabels = []string{labelTransient, labelUnknownCommit, "NetworkError", "RetryableWriteError"}

// outageCodes come without a label outside a transaction.
var outageCodes = []int{
	6,     // HostUnreachable
	7,     // HostNotFound
	64,    // WriteConcernTimeout
	89,    // NetworkTimeout
	91,    // ShutdownInProgress
	133,   // FailedToSatisfyReadPreference
	134,   // ReadConcernMajorityNotAvailableYet
	189,   // PrimarySteppedDown
	262,   // ExceededTimeLimit
	9001,  // SocketException
	10107, // NotWritablePrimary
	11600, // InterruptedAtShutdown
	11601, // Interrupted
	11602, // InterruptedDueToReplStateChange
	13435, // NotPrimaryNoSecondaryOk
	13436, // NotPrimaryOrSecondary
	14031, // OutOfDiskSpace
}

func (*driver) Classify(err error) boxes.ErrorClass { return classify(err) }

func classify(err error) boxes.ErrorClass {
	switch {
	case errors.Is(err, context.Canceled):
		return boxes.Unclassified
	case hasCode(err, codeWriteConflict, codeLockTimeout):
		return boxes.Contended
	case hasCode(err, codeUnauthorized, codeAuthenticationFailed, codeAtlasError):
		return boxes.Denied
	case unreachable(err), poolCleared(err):
		return boxes.Unavailable
	case errors.Is(err, context.DeadlineExceeded):
		// The library labels a call that outlasts its caller's deadline as a network error, but the call may just be slow.
		return boxes.Unclassified
	case hasCode(err, codeTemporarilyUnavailable), hasLabel(err, "SystemOverloadedError"):
		return boxes.Throttled
	case hasCode(err, outageCodes...), slices.ContainsFunc(outageLabels, func(label string) bool { return hasLabel(err, label) }):
		return boxes.Unavailable
	}
	return boxes.Unclassified
}

// unreachable reports whether a command failed for want of a server or a connection.
func unreachable(err error) bool {
	return is[topology.ServerSelectionError](err) || is[topology.WaitQueueTimeoutError](err)
}

// poolCleared reports whether a call was waiting for a connection when another found the server gone. That error
// is unexported and has no label. Its method does not identify it, since handlers' errors are classified too.
func poolCleared(err error) bool {
	found, ok := errors.AsType[interface {
		error
		Retryable() bool
	}](err)
	return ok && reflect.TypeOf(found).PkgPath() == reflect.TypeFor[topology.Server]().PkgPath()
}

// workError is the failure of a handler's own writes. In a batch, it does not say whose.
type workError struct{ error }

func (e workError) Unwrap() error { return e.error }

// refuseWork gives the result of a change that failed alone. After ctx has ended, any write would have failed.
func refuseWork(ctx context.Context, err error) error {
	if is[workError](err) && ctx.Err() == nil {
		return fmt.Errorf("%w: %w", boxes.ErrRefused, err)
	}
	return err
}

// blameTransaction marks what the server has against a transaction with a handler's
// writes as a whole. It may say so only at the commit, or at the driver's own writes.
func blameTransaction(err error) error {
	switch {
	case is[workError](err):
		return err
	case hasCode(err, codeNotInTransaction):
		return workError{fmt.Errorf("create the handler's collections beforehand: %w", err)}
	case hasCode(err, codeTransactionTooLarge):
		return workError{err}
	}
	return err
}

func isConflict(err error) bool { return errors.Is(err, boxes.ErrConflict) }

func ignoreConflict(err error) error {
	if isConflict(err) {
		return nil
	}
	return err
}

func conflictUnless(held bool) error {
	if held {
		return nil
	}
	return boxes.ErrConflict
}

func duplicateAsConflict(err error) error {
	if mongo.IsDuplicateKeyError(err) {
		return boxes.ErrConflict
	}
	return err
}

func hasLabel(err error, label string) bool {
	labelled, ok := errors.AsType[mongo.LabeledError](err)
	return ok && labelled.HasErrorLabel(label)
}

func hasCode(err error, codes ...int) bool {
	server, ok := errors.AsType[mongo.ServerError](err)
	return ok && slices.ContainsFunc(codes, server.HasErrorCode)
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
