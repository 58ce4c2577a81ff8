package firestore

import (
	"context"
	"strconv"

	pb "cloud.google.com/go/firestore/apiv1/firestorepb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Firestore can make a write depend on a document's update time, but on no field.
// So the driver remembers the update time of each token and version that it writes
// or reads. A conditional write is then one request, with no read and no lock.

const rememberedRevisions = 1 << 15

// revision is a document as one write left it.
type revision struct {
	name string
	// stamp is its token, or else its version.
	stamp string
}

// sighting is what a write must know of the revision that it replaces.
type sighting struct {
	updated *timestamppb.Timestamp
	parts   int
}

func (s sighting) unchanged() *pb.Precondition {
	return &pb.Precondition{ConditionType: &pb.Precondition_UpdateTime{UpdateTime: s.updated}}
}

func exists(yes bool) *pb.Precondition {
	return &pb.Precondition{ConditionType: &pb.Precondition_Exists{Exists: yes}}
}

var revisionMask = &pb.DocumentMask{FieldPaths: []string{fieldToken, fieldVersion, fieldParts}}

func versionStamp(version int64) string { return strconv.FormatInt(version, 10) }

func revisionOf(doc *pb.Document) revision {
	if version, ok := doc.GetFields()[fieldVersion]; ok {
		return revision{doc.GetName(), versionStamp(version.GetIntegerValue())}
	}
	return revision{doc.GetName(), fields(doc.GetFields()).text(fieldToken)}
}

func partsOf(doc *pb.Document) int { return int(doc.GetFields()[fieldParts].GetIntegerValue()) }

func (d *driver) remember(doc *pb.Document, updated *timestamppb.Timestamp) {
	if revision := revisionOf(doc); revision.stamp != "" && updated != nil {
		d.seen.Add(revision, sighting{updated, partsOf(doc)})
	}
}

// recall finds revisions that are about to be replaced, and reads those that it
// does not remember. One that it leaves out is not the stored revision.
func (d *driver) recall(ctx context.Context, wanted ...revision) (map[revision]sighting, error) {
	found := make(map[revision]sighting, len(wanted))
	var unseen []string
	for _, revision := range wanted {
		if seen, ok := d.seen.Peek(revision); ok {
			found[revision] = seen
			d.seen.Remove(revision)
		} else {
			unseen = append(unseen, revision.name)
		}
	}
	docs, err := d.get(ctx, unseen, revisionMask)
	for _, doc := range docs {
		found[revisionOf(doc)] = sighting{doc.GetUpdateTime(), partsOf(doc)}
	}
	return found, err
}
