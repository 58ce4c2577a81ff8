package firestore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	sdk "cloud.google.com/go/firestore"
	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/batch"
	"github.com/reprise/reprise/internal/tracing"
)

// Stage adds a handler's own writes to its commit: they apply with its inbox entry
// and its posts, or not at all. If a precondition fails or a write is invalid, the
// attempt fails and the handler runs again.
func Stage(request boxes.Joiner, writes ...Write) error {
	return boxes.Join(request, func(d *driver, work staged) (staged, error) {
		for _, write := range writes {
			if write.err != nil {
				return work, write.err
			}
			for _, encoded := range write.encoded {
				if name := target(encoded); !strings.HasPrefix(name, d.documents()+"/") {
					return work, fmt.Errorf("document %q is not in the store's database, %s: take references from firestore.Client", name, d.path())
				}
			}
			work.writes, work.size = append(work.writes, write.encoded...), work.size.Plus(sizeOf(write.encoded...))
		}
		return work, nil
	})
}

// staged is a user's writes.
type staged struct {
	writes []*pb.Write
	size   batch.Size
}

func (staged) Live() bool            { return false }
func (staged) Abort(context.Context) {}

func stagedIn(work boxes.Work) staged {
	s, _ := work.(staged)
	return s
}

// Write is a write for [Stage], which reports any error in it. Its data is copied when it is made.
type Write struct {
	encoded []*pb.Write
	err     error
}

// Create is [sdk.DocumentRef.Create], staged. It fails the commit if the document exists.
func Create(doc *sdk.DocumentRef, data any) Write {
	return encode(func(b *writeBatch) { b.Create(doc, data) })
}

// Set is [sdk.DocumentRef.Set], staged.
func Set(doc *sdk.DocumentRef, data any, options ...sdk.SetOption) Write {
	return encode(func(b *writeBatch) { b.Set(doc, data, options...) })
}

// Update is [sdk.DocumentRef.Update], staged. With [sdk.LastUpdateTime] it fails the
// commit if the document has changed since the handler read it.
func Update(doc *sdk.DocumentRef, updates []sdk.Update, preconditions ...sdk.Precondition) Write {
	return encode(func(b *writeBatch) { b.Update(doc, updates, preconditions...) })
}

// Delete is [sdk.DocumentRef.Delete], staged.
func Delete(doc *sdk.DocumentRef, preconditions ...sdk.Precondition) Write {
	return encode(func(b *writeBatch) { b.Delete(doc, preconditions...) })
}

type writeBatch = sdk.WriteBatch //nolint:staticcheck // its successors need a server to encode a write

// encodedRequest is the error by which the encoder hands back a commit, in place of sending it.
type encodedRequest struct{ *pb.CommitRequest }

func (encodedRequest) Error() string { return "encoded, and not sent" }

// encoder is a client that never connects. The SDK does not export its encoding of Go
// values, and a staged write needs it early: to be checked, measured and copied.
var encoder = sync.OnceValues(func() (*sdk.Client, error) {
	conn, err := grpc.NewClient("passthrough:///encoder", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(func(_ context.Context, _ string, request, _ any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) error {
			commit, _ := request.(*pb.CommitRequest)
			return encodedRequest{commit}
		}))
	if err != nil {
		return nil, err
	}
	return sdk.NewClient(context.Background(), "encoder", option.WithGRPCConn(conn))
})

func encode(add func(*writeBatch)) Write {
	client, err := encoder()
	if err != nil {
		return Write{err: err}
	}
	writes := client.Batch() //nolint:staticcheck // see writeBatch
	add(writes)
	_, err = writes.Commit(tracing.Suppress(context.Background())) // which keeps the encoder's spans out of traces
	request, ok := errors.AsType[encodedRequest](err)
	if !ok {
		return Write{err: err}
	}
	// The round trip copies byte slices, and finds invalid UTF-8, which would fail a whole group for good.
	wire, err := proto.Marshal(request.CommitRequest)
	if err != nil {
		return Write{err: fmt.Errorf("a write to %q cannot be encoded: %w", target(request.GetWrites()[0]), err)}
	}
	copied := new(pb.CommitRequest)
	err = proto.Unmarshal(wire, copied)
	return Write{copied.GetWrites(), err}
}
