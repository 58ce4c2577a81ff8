# go test starts packages in the order given, so the slowest come first, and none is left to run alone.
PRODUCT = ./boxes/relational ./nosql/mongo ./consumer ./internal/audit ./nosql/dynamo ./replay ./sweeper ./worker \
	./internal/rerun $(filter-out $(addprefix %,$(PROGRAMS:.%=%)),$(TESTED))
SYSTEM = $(addprefix ./internal/systemtest/,chaos upgrade e2e interop storefaults browser) $(PROGRAMS) ./internal/systemtest/...
# These link or build whole programs, so they run with the system tests, and share their build.
PROGRAMS = ./cmd/reprise/internal/cli ./internal/doctest ./examples/booking
TESTED = $(shell go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...)
# Tests mostly wait, for leases and for servers, so the two lists run side by side.
# A system test runs many processes, so more of those at once is slower on a small machine.
test-product: PARALLEL ?= -p 2 -parallel $(if $(findstring systemtest,$(PACKAGES)),2,4)
test-system: PARALLEL ?= -p 2 -parallel 2
# moto serves one request at a time, so one package's large writes would end
# another's leases. Each package that needs it starts its own.
SHARED = kafka,mongo,postgres,mysql,firestore,spanner
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64

WITHSERVERS = go run ./internal/systemtest/cmd/withservers
SHA256 = $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)

.PHONY: test test-product test-system lint vet servers install-servers compile chaos bench dist

# With a cold cache, compiling costs as much as testing, and these flags make it cheaper. They turn off:
#   - debugging information;
#   - inlining, in large dependencies that the tests spend little time in;
#   - race checks in SQLite, whose memory is outside the Go heap, where the detector ignores it;
#   - Spanner's DirectPath, which no emulator has, and which is a ninth of all the source.
NOT_INLINED = cloud.google.com google.golang.org go.opentelemetry.io github.com/aws \
	github.com/IBM github.com/chromedp github.com/moby github.com/testcontainers github.com/bufbuild
# Go's tools spend a quarter of their time collecting garbage. The tests keep the default.
LESS_GC = env GOGC=400
BUILDFLAGS = -tags=disable_grpc_modules '-toolexec=$(LESS_GC)' -gcflags=all=-dwarf=false \
	$(foreach prefix,$(NOT_INLINED),'-gcflags=$(prefix)/...=-dwarf=false -l') \
	'-gcflags=modernc.org/...=-dwarf=false -l -race=false'

# The flags go in GOFLAGS so that the linter, and the programs that tests build,
# share one compilation of every dependency.
# The system tests run many workers, and have the race detector only when PACKAGES names them.
test test-system servers install-servers lint vet compile: export GOFLAGS := $(shell go env GOFLAGS) $(BUILDFLAGS)
test-product: export GOFLAGS := $(shell go env GOFLAGS) $(BUILDFLAGS) -race

# Runs every test on real servers, which it installs and starts. A cached result
# would say nothing of the servers or of what was skipped, hence -count=1. The
# compiler and the linker give way to running tests, whose leases are short.
# By default the race detector sleeps for a second as each process exits, and maps
# fresh pages for each large allocation, which is slow in a virtual machine.
test: export GORACE ?= atexit_sleep_ms=0 clear_shadow_mmap_threshold=67108864
test:
	$(WITHSERVERS) -only $(SHARED) $(MAKE) --no-print-directory --keep-going --jobs=2 test-product $(if $(PACKAGES),,test-system)

GOTEST = go test -count=1 -vet=off -timeout=18m -toolexec='nice $(LESS_GC)' $(PARALLEL) $(TESTFLAGS)

test-product:
	$(GOTEST) $(or $(PACKAGES),$(PRODUCT))

test-system:
	$(GOTEST) $(SYSTEM)

# Cached findings name their files by absolute path, so two checkouts must not share a cache.
lint: export GOLANGCI_LINT_CACHE ?= $(CURDIR)/.cache/golangci-lint
lint:
	$(LESS_GC) GOMEMLIMIT=4GiB golangci-lint run ./... ./internal/systemtest/...

vet:
	go vet work

# Keeps the servers up, and prints the variables that point tests at them.
servers:
	@$(WITHSERVERS)

# These two do ahead of time what test would do first.
install-servers:
	$(WITHSERVERS) -install

compile:
	go build ./...

# Kills workers and servers under load, and checks every promise afterwards.
chaos:
	go run ./internal/systemtest/cmd/chaos $(ARGS)

bench:
	go run ./internal/systemtest/bench $(ARGS)

# Builds a static binary for each platform, and their checksums.
dist:
	rm -rf dist
	@set -ex; for platform in $(PLATFORMS); do \
		CGO_ENABLED=0 GOOS=$${platform%-*} GOARCH=$${platform#*-} \
			go build -trimpath -ldflags='-s -w' -o dist/reprise-$$platform ./cmd/reprise; \
	done
	cd dist && $(SHA256) reprise-* >SHA256SUMS
