// Package deploy has only tests, of the files beside them.
package deploy

import (
	"encoding/pem"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/reprise/reprise/internal/testenv"
	"github.com/reprise/reprise/worker"
)

func run(t *testing.T, tool string, args ...string) []byte {
	command := exec.CommandContext(t.Context(), testenv.Tool(t, tool), args...)
	command.Stderr = t.Output()
	output, err := command.Output()
	require.NoError(t, err, "%s", output)
	return output
}

func read[T any](t *testing.T, path string) (document T) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(text, &document))
	return document
}

func TestTheAlertsFireWhenTheyShould(t *testing.T) {
	run(t, "promtool", "check", "rules", "prometheus/alerts.yaml")
	run(t, "promtool", "test", "rules", "prometheus/alerts_test.yaml")
}

func TestTheComposeFileIsValidAndItsSettingsLoad(t *testing.T) {
	var compose struct {
		Services map[string]struct {
			Environment map[string]string
			Grace       time.Duration `yaml:"stop_grace_period"`
		}
	}
	require.NoError(t, yaml.Unmarshal(run(t, "docker-compose", "--file", "compose.yaml", "config"), &compose))
	for _, name := range []string{"order", "payment", "shipping"} {
		var environ []string
		for variable, value := range compose.Services[name].Environment {
			environ = append(environ, variable+"="+value)
		}
		settings, err := worker.Load(environ)
		require.NoError(t, err)
		assert.Equal(t, name, settings.Service)
		assert.Greater(t, compose.Services[name].Grace, settings.ShutdownGrace)
	}
}

func TestTheKubernetesSettingsLoadAndFitTheGracePeriod(t *testing.T) {
	environ := read[struct {
		Maps []struct{ Literals []string } `yaml:"configMapGenerator"`
	}](t, "kubernetes/kustomization.yaml").Maps[0].Literals
	secrets := t.TempDir()
	for name, content := range map[string]string{"store-url": "memory://", "kafka-ca.pem": anyCertificate(), "kafka-username": "u", "kafka-password": "p"} {
		require.NoError(t, os.WriteFile(filepath.Join(secrets, name), []byte(content), 0o600))
	}
	for i := range environ {
		environ[i] = strings.Replace(environ[i], "=/secrets", "="+secrets, 1)
	}
	settings, err := worker.Load(environ)
	require.NoError(t, err)

	pod := read[struct {
		Spec struct {
			Template struct {
				Spec struct {
					Seconds float64 `yaml:"terminationGracePeriodSeconds"`
				}
			}
		}
	}](t, "kubernetes/deployment.yaml").Spec.Template.Spec
	assert.Greater(t, pod.Seconds, settings.ShutdownGrace.Seconds())
}

func anyCertificate() string {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}
