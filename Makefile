PACKAGES ?= ./...

WITHSERVERS = go run ./internal/testenv/cmd/withservers
MODULES = . $(patsubst %/go.mod,%,$(wildcard internal/bench/go.mod))

.PHONY: test lint vet servers

# The race detector goes in GOFLAGS so that the linter, and the programs that
# tests build, share one compilation of every dependency.
test lint vet servers: export GOFLAGS := $(shell go env GOFLAGS) -race

# Runs every test on real servers, which it installs and starts. A cached result
# would say nothing of the servers or of what was skipped, hence -count=1.
test:
	$(WITHSERVERS) go test -race -count=1 -vet=off -timeout=15m $(TESTFLAGS) $(PACKAGES)

lint:
	@set -ex; for module in $(MODULES); do (cd $$module; golangci-lint run ./...); done

vet:
	@set -ex; for module in $(MODULES); do go -C $$module vet ./...; done

# Keeps the servers up, and prints the variables that point tests at them.
servers:
	@$(WITHSERVERS)
