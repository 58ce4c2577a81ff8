// Package stores opens any store by its URL, and so links every driver.
package stores

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/boxes/memory"
	"github.com/reprise/reprise/boxes/relational/mysql"
	"github.com/reprise/reprise/boxes/relational/postgres"
	"github.com/reprise/reprise/boxes/relational/spanner"
	"github.com/reprise/reprise/boxes/relational/sqlite"
	"github.com/reprise/reprise/nosql/dynamo"
	"github.com/reprise/reprise/nosql/firestore"
	"github.com/reprise/reprise/nosql/mongo"
)

var byScheme = map[string]boxes.Opener{
	"dynamodb":    dynamo.Open,
	"firestore":   firestore.Open,
	"memory":      memory.Open,
	"mongodb":     mongo.Open,
	"mongodb+srv": mongo.Open,
	"mysql":       mysql.Open,
	"postgres":    postgres.Open,
	"postgresql":  postgres.Open,
	"spanner":     spanner.Open,
	"sqlite":      sqlite.Open,
}

// Open is the [boxes.Opener] of the stock binary.
func Open(ctx context.Context, location boxes.Location) (boxes.Driver, error) {
	scheme, rest, found := strings.Cut(location.URL, "://")
	scheme = strings.ToLower(scheme)
	open := byScheme[scheme]
	if !found || open == nil { // not quoted, since what stands there may be a password
		return nil, fmt.Errorf("the URL must start with one of %s://", strings.Join(slices.Sorted(maps.Keys(byScheme)), "://, "))
	}
	location.URL = scheme + "://" + rest
	return open(ctx, location)
}
