package parts

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPostThatNeverExpiresAndLacksAPartIsAnError(t *testing.T) {
	_, err := Join(t.Context(), []Head{{Key: "post", Parts: 2}}, func(context.Context, []string) (map[string][]byte, error) {
		return map[string][]byte{"post.2": {2}}, nil
	})
	require.ErrorContains(t, err, "lacks its part post.1")
}
