package servers

import (
	"context"
	_ "embed" // For MotoScript.
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// MotoVersion is the release of moto that stands in for DynamoDB.
const MotoVersion = "5.1.22"

// MotoScript is a Python program that serves moto's DynamoDB on HOST PORT.
//
//go:embed serve_moto.py
var MotoScript string

// QuickJIT spares a short-lived JVM the CPU time of the optimising compiler.
const QuickJIT = "-XX:TieredStopAtLevel=1"

// installMoto returns the Python of an environment that has moto.
func installMoto(ctx context.Context) (string, error) {
	// The "server" extra would bring the needs of every other AWS service.
	return installVenv(ctx, "moto-"+MotoVersion, "moto[dynamodb]=="+MotoVersion, "flask", "flask-cors")
}

// StartDynamo starts moto, which keeps its tables in memory only.
func StartDynamo(ctx context.Context) (*Server, error) {
	python, err := installMoto(ctx)
	if err != nil {
		return nil, err
	}
	return startEmulator(ctx, "dynamo", func(s *Server) []string {
		return []string{python, "-c", MotoScript, loopback, portOf(s.Addr)}
	})
}

// StartFirestore starts Google's emulator, which keeps its documents in memory only.
func StartFirestore(ctx context.Context) (*Server, error) {
	jar, err := findInCloudSDK("cloud-firestore-emulator", "platform/cloud-firestore-emulator/cloud-firestore-emulator.jar")
	if err != nil {
		return nil, err
	}
	java, err := findJava()
	if err != nil {
		return nil, err
	}
	return startEmulator(ctx, "firestore", func(s *Server) []string {
		return []string{
			java, "-cp", jar, "-Xmx768m", "-XX:+UseSerialGC", QuickJIT, "-Djava.io.tmpdir=" + s.Dir,
			"com.google.cloud.datastore.emulator.firestore.CloudFirestore", "--host", loopback, "--port", portOf(s.Addr),
		}
	})
}

// StartSpanner starts Google's emulator, which keeps its databases in memory only.
func StartSpanner(ctx context.Context) (*Server, error) {
	emulator, err := findInCloudSDK("cloud-spanner-emulator", "bin/cloud_spanner_emulator/emulator_main")
	if err != nil {
		return nil, err
	}
	return startEmulator(ctx, "spanner", func(s *Server) []string {
		return []string{emulator, "--host_port", s.Addr}
	})
}

func startEmulator(ctx context.Context, name string, argv func(*Server) []string) (*Server, error) {
	server, err := newServer(name, syscall.SIGKILL)
	if err != nil {
		return nil, err
	}
	server.argv, server.ready = argv(server), server.acceptsConnections
	if err := server.launch(ctx); err != nil {
		return nil, err
	}
	return server, nil
}

// findInCloudSDK returns the path of a file that a gcloud component installs.
func findInCloudSDK(component, file string) (string, error) {
	root := os.Getenv("TEST_CLOUD_SDK_DIR")
	if root == "" {
		gcloud, err := exec.LookPath("gcloud")
		if err == nil {
			gcloud, err = filepath.EvalSymlinks(gcloud)
		}
		if err != nil {
			return "", fmt.Errorf("%w: install the Google Cloud CLI or set TEST_CLOUD_SDK_DIR: %w", ErrUnavailable, err)
		}
		root = filepath.Dir(filepath.Dir(gcloud))
	}
	path := filepath.Join(root, file)
	if !exists(path) {
		return "", fmt.Errorf("%w: %s lacks the gcloud component %s", ErrUnavailable, root, component)
	}
	return filepath.Abs(path)
}
