package browser

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// These steps need a shop with no trouble, so that only the change to the console's answers can take the green away.

func (s *shop) showsNothingUncheckedAsGreen(t *testing.T) {
	// The overview reads the first field, and a flow the second.
	b := s.openRewritten(t, `"asked":`, fmt.Sprintf(
		`"unchecked":[{"service":%q,"kind":"dead","what":"its letters","why":"their topic is forbidden"}],"truncated":true,"asked":`, s.Name("mail")))
	b.await(".no-findings.neutral", "Not everything can be checked")
	b.await(".unchecked[open]", "its letters, since their topic is forbidden")
	b.await(s.node("mail")+".neutral", "Answering")
	b.await(s.node("order")+".good", "Healthy")
	b.shoot("unchecked")

	b.visit("#services")
	b.await(fmt.Sprintf(`tr:has(a[href="#services/%s"]) [data-label="Dead letters"]`, s.Name("mail")), "–")
	b.visit("#flows/shop/42")
	b.await(".verdict.warn", "Only part of the flow could be checked")
}

func (s *shop) marksAnOldSnapshotThatHasNoError(t *testing.T) {
	b := s.openRewritten(t, `"taken":"[^"]+"`, `"taken":"2020-01-01T00:00:00Z"`)
	b.await(".banner", "waiting for the services' answers")
	assert.Equal(t, "Not live", b.text(".freshness"))
	assert.Equal(t, "0", b.count(".no-findings.good"))
}

func (s *shop) describesJobsOfTheCommandLine(t *testing.T) {
	b := s.openRewritten(t, `^\{"jobs":\[`, `{"jobs":[
		{"id":"a","action":{"kind":"replay"},"started":"2020-01-01T00:00:00Z","phase":"running","count":7,"result":{"dry_run":true}},
		{"id":"b","action":{"kind":"erase"},"started":"2020-01-01T00:00:00Z","phase":"done","result":{"removed":{"posts":2,"states":1,"entries":1}}},`)
	b.visit("#jobs")
	b.await(".job:nth-child(1) .outcome", "Counting…")
	b.await(".job:nth-child(2) .outcome", "2 posts, 1 state and 1 inbox entry removed")
}

// openRewritten opens the page through a proxy that replaces a pattern in each of the API's answers.
func (s *shop) openRewritten(t *testing.T, pattern, replacement string) *tab {
	toReplace := regexp.MustCompile(pattern)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.addr})
	proxy.ModifyResponse = func(response *http.Response) error {
		if !strings.HasPrefix(response.Request.URL.Path, "/api/") {
			return nil
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		response.Body = io.NopCloser(strings.NewReader(toReplace.ReplaceAllLiteralString(string(body), replacement)))
		response.Header.Del("Content-Length")
		return err
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	return s.chromium.open(t, server.Listener.Addr().String(), "")
}
