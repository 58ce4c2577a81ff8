package workerconfig

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/reprise/reprise/internal/httproute"
	"github.com/reprise/reprise/internal/topicname"
)

// Route sends a topic's messages to an HTTP handler.
type Route struct{ Topic, URL string }

// Routes is written topic=url, with commas, semicolons, spaces or line ends between several.
type Routes []Route

const routeSeparators = ",; \t\r\n"

// routeStart tells a separator between routes from one inside a URL.
var routeStart = regexp.MustCompile(`(?i)(?:^|[,;\s]+)([^\s,;=/?&]+)\s*=\s*(https?://)`)

// strayRoute finds before a URL's query what is far likelier to start a mistyped route than to belong there.
var strayRoute = regexp.MustCompile(`,|;[\w.-]+=.*:|=\w+://`)

// UnmarshalText never quotes a URL in its errors, since that may hold a password.
func (r *Routes) UnmarshalText(text []byte) error {
	list := strings.Trim(string(text), routeSeparators)
	starts := routeStart.FindAllStringSubmatchIndex(list, -1)
	if list != "" && (starts == nil || starts[0][0] != 0) {
		return errors.New("takes topic=http://host/path, with commas between several")
	}
	*r = nil
	for i, start := range starts {
		end := len(list)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		route := Route{Topic: list[start[2]:start[3]], URL: strings.Trim(list[start[4]:end], routeSeparators)}
		if err := route.check(*r); err != nil {
			return errors.New(err.Error()) // unwrapped, since the settings report the innermost cause
		}
		*r = append(*r, route)
	}
	return nil
}

func (r Route) check(earlier Routes) error {
	if slices.ContainsFunc(earlier, func(other Route) bool { return other.Topic == r.Topic }) {
		return fmt.Errorf("topic %s has two routes", r.Topic)
	}
	if address, _, _ := strings.Cut(r.URL, "?"); strayRoute.MatchString(address) || strings.ContainsAny(r.URL, " \t\r\n") {
		return fmt.Errorf("what follows the route for %s is not topic=http://host/path; in a URL, write a comma as %%2C, a semicolon as %%3B and a space as %%20", r.Topic)
	}
	if err := cmp.Or(topicname.Check(r.Topic), httproute.CheckURL(r.URL)); err != nil {
		return fmt.Errorf("the route for %.250s: %w", r.Topic, err)
	}
	return nil
}

// checkRoutePairs checks a list of topic=value.
func (s *Settings) checkRoutePairs(pairs []string, value string) error {
	for _, item := range pairs {
		topic, name := cutPair(item)
		if name == "" {
			return fmt.Errorf("takes topic=%s, with commas between several", value)
		}
		if err := s.checkRouted(topic); err != nil {
			return err
		}
	}
	return nil
}

func (s *Settings) checkRouteState() error {
	if slices.ContainsFunc(s.RouteState, func(item string) bool { return strings.Count(item, "=") > 1 }) {
		return errors.New("takes topic=state-name, with commas between several")
	}
	for _, route := range s.Routes {
		if len(slices.Compact(valuesFor(s.RouteState, route.Topic))) > 1 {
			return fmt.Errorf("topic %s has two states", route.Topic)
		}
	}
	return s.checkRoutePairs(s.RouteState, "state-name")
}

func (s *Settings) checkRouted(topics ...string) error {
	for _, topic := range topics {
		if !slices.ContainsFunc(s.Routes, func(route Route) bool { return route.Topic == topic }) {
			return fmt.Errorf("topic %.250q has no route in REPRISE_ROUTES", topic)
		}
	}
	return nil
}

// valuesFor lists what a list of topic=value has for one topic.
func valuesFor(pairs []string, routeTopic string) (values []string) {
	for _, item := range pairs {
		if topic, value := cutPair(item); topic == routeTopic {
			values = append(values, value)
		}
	}
	return values
}

func cutPair(item string) (key, value string) {
	key, value, _ = strings.Cut(item, "=")
	return strings.TrimSpace(key), strings.TrimSpace(value)
}
