package protocol

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/boxes"
	"github.com/reprise/reprise/internal/topicname"
	"github.com/reprise/reprise/replay"
)

func checkList[T ~string](field string, items []T) error {
	if items != nil && (len(items) == 0 || slices.Contains(items, "")) {
		return fmt.Errorf("%q is empty, or holds an empty string", field)
	}
	return nil
}

// checkNames is for topics, and for services, which are named like them.
func checkNames(field string, names []string) error {
	err := checkList(field, names)
	for _, name := range names {
		err = cmp.Or(err, topicname.Check(name))
	}
	return err
}

func checkWindow(from, to replay.Time) error {
	if !to.IsZero() && !from.Before(to.Time) {
		return errors.New(`"from" is not before "to"`)
	}
	return nil
}

func checkRate(rate *float64) error {
	if rate != nil && *rate <= 0 {
		return errors.New(`"rate" must be above 0; leave it out for no limit`)
	}
	return nil
}

// ParseKeyDigest reads what [replay.KeyDigest] gives.
func ParseKeyDigest(text string) (digest boxes.Digest, err error) {
	decoded, err := hex.DecodeString(text)
	if err != nil || len(decoded) != len(digest) {
		// The text is not quoted, since it may be the key itself.
		return digest, errors.New(`"key_digest" takes the 32 hexadecimal digits of a key's digest, and not the key`)
	}
	return boxes.Digest(decoded), nil
}

func checkKeyDigest(text *string) error {
	*text = strings.ToLower(strings.TrimSpace(*text))
	_, err := ParseKeyDigest(*text)
	return err
}
