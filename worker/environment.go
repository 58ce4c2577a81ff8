package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/sethvargo/go-envconfig"
)

const (
	prefix = "REPRISE_"
	// fileSuffix on any name reads the value from a file, for secrets.
	fileSuffix = "_FILE"
)

// serviceLinks matches what Kubernetes injects for a Service named reprise or reprise-something.
var serviceLinks = regexp.MustCompile(`^(\w+_)?(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?=|PORT=(tcp|udp|sctp)://)`)

// Load reads a worker's settings from variables as [os.Environ] gives them.
// Its error names every variable that is unknown, malformed or missing.
func Load(environ []string) (Settings, error) { return load(environ, (*Settings).checkWorker) }

// LoadClient is Load for a program that only talks to workers, and so needs no service or store.
func LoadClient(environ []string) (Settings, error) { return load(environ, (*Settings).checkKafka) }

func load(environ []string, check func(*Settings, problems)) (settings Settings, err error) {
	found := problems{}
	values := readVariables(environ, found)
	// The library stops at its first error, so each value is tried alone first.
	for name, value := range values {
		if err := decode(new(Settings), envconfig.MapLookuper(map[string]string{name: value})); err != nil {
			for errors.Unwrap(err) != nil { // to what is wrong, without the path of Go fields
				err = errors.Unwrap(err)
			}
			found.check(name, err)
			delete(values, name)
		}
	}
	if err := decode(&settings, envconfig.MapLookuper(values)); err != nil {
		return settings, err
	}
	settings.Kafka.Brokers = slices.DeleteFunc(settings.Kafka.Brokers, func(broker string) bool { return broker == "" })
	check(&settings, found)
	return settings, found.err()
}

func (p problems) err() (err error) {
	for _, name := range slices.Sorted(maps.Keys(p)) {
		shown := name
		if !strings.HasPrefix(strings.ToUpper(name), prefix) {
			shown = prefix + name
		}
		err = errors.Join(err, fmt.Errorf("%s: %w", shown, p[name]))
	}
	return err
}

func decode(settings *Settings, from envconfig.Lookuper) error {
	return envconfig.ProcessWith(context.Background(), &envconfig.Config{Target: settings, Lookuper: from})
}

// readVariables returns the values that are set, trimmed, by their names without the prefix.
func readVariables(environ []string, found problems) map[string]string {
	known := settingNames()
	values, fromFiles := map[string]string{}, map[string]string{}
	for _, variable := range environ {
		full, value, _ := strings.Cut(variable, "=")
		if !strings.HasPrefix(strings.ToUpper(full), prefix) || serviceLinks.MatchString(variable[len(prefix):]) {
			continue
		}
		name := strings.TrimPrefix(full, prefix)
		switch base, isFile := strings.CutSuffix(name, fileSuffix); {
		case slices.Contains(known, name):
			values[name] = strings.TrimSpace(value)
		case isFile && slices.Contains(known, base):
			fromFiles[base] = strings.TrimSpace(value)
		default:
			found.check(full, fmt.Errorf("is no setting; did you mean %s?", prefix+nearest(strings.ToUpper(full[len(prefix):]), known)))
		}
	}
	for name, path := range fromFiles {
		if path == "" {
			continue
		}
		found.require(name, values[name] == "", "is set, and so is its "+fileSuffix+" form: remove one")
		content, err := os.ReadFile(path)
		found.check(name, err)
		values[name] = strings.TrimSpace(string(content))
	}
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	return values
}

// settingNames asks the library which names it looks up, so that there is no second list to keep.
func settingNames() (names []string) {
	_ = decode(new(Settings), envconfig.LookuperFunc(func(name string) (string, bool) {
		names = append(names, name)
		return "", false
	}))
	return names
}

func nearest(name string, known []string) string {
	distance := func(other string) int {
		if strings.HasSuffix(other, "_"+name) { // such as BROKERS for KAFKA_BROKERS
			return 1
		}
		return levenshtein.ComputeDistance(name, other)
	}
	return slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
}
