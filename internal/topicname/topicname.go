// Package topicname has Kafka's rule for the names of topics. Services are named by it too.
package topicname

import (
	"fmt"
	"regexp"
)

var pattern = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// Check returns an error if Kafka would refuse name as a topic.
func Check(name string) error {
	const maxLength = 249
	if len(name) > maxLength || name == "." || name == ".." || !pattern.MatchString(name) {
		return fmt.Errorf("%.80q is not a topic name: use 1 to %d letters, digits, dots, dashes or underscores", name, maxLength)
	}
	return nil
}
