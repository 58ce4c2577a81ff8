package firestore

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// transientError marks trouble on this store's connection. A code alone would not
// do: a handler's other gRPC services answer with the same ones.
type transientError struct{ error }

func (e transientError) Unwrap() error              { return e.error }
func (e transientError) GRPCStatus() *status.Status { return status.Convert(e.error) }

func (d *driver) Transient(err error) bool { return errors.As(err, new(transientError)) }

func mark(ctx context.Context, err error) error {
	// Internal is left out: invalid UTF-8 gets it, for good. So is the caller's own deadline.
	if hasCode(err, codes.Unavailable, codes.ResourceExhausted, codes.Aborted) || hasCode(err, codes.DeadlineExceeded) && !expired(ctx) {
		return transientError{err}
	}
	return err
}

// expired asks the clock, since a server's word on a deadline can beat the context's timer.
func expired(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) < time.Second
}

func markCall(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	return mark(ctx, invoke(ctx, method, request, reply, conn, options...))
}

func markStream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, start grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := start(ctx, desc, conn, method, options...)
	if err != nil {
		return nil, mark(ctx, err)
	}
	return markedStream{stream, ctx}, nil
}

type markedStream struct {
	grpc.ClientStream
	ctx context.Context
}

func (s markedStream) RecvMsg(message any) error { return mark(s.ctx, s.ClientStream.RecvMsg(message)) }

func hasCode(err error, among ...codes.Code) bool {
	return err != nil && slices.Contains(among, status.Code(err))
}

// turnedAway reports whether a write surely did not apply, and may well next time.
func turnedAway(err error) bool { return hasCode(err, codes.Aborted, codes.ResourceExhausted) }
