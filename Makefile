GOLANGCI_LINT_VERSION := 2.12.2
# The golangci-lint on PATH if there is one, and otherwise the pinned one, built on first use.
GOLANGCI_LINT ?= $(or $(shell command -v golangci-lint),go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION))

CONTROLLER_GEN := go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0
# A ratio is written as a number.
CRD := crd:allowDangerousTypes=true
CRDS := charts/plimsoll/templates/crds
IMAGE ?= plimsoll:dev
ARCH ?= $(shell go env GOARCH)

# Nothing needs cgo, and with one setting the binary, the image and the tests share a build cache.
export CGO_ENABLED ?= 0

.PHONY: build image dist unit test test-node test-numa race fuzz lint generate lab bench bench-karpenter bench-colocation bench-agent bench-controller bench-autosizer bench-reactions

build:
	go build -o bin/plimsoll ./cmd/plimsoll

image:
	go run ./hack/image -tag $(IMAGE) -arch $(ARCH)

# docs/install.md says what is in it. No path of the machine that builds it goes into the binaries.
dist:
	rm -rf dist
	GOFLAGS=-trimpath go run ./hack/dist -version '$(VERSION)' -base-url '$(BASE_URL)'

# These tests need no server.
unit:
	go test ./api/... ./internal/... ./cmd/...

# Most tests on a control plane spend their time waiting, so more of them run at once than there are cores.
# The real node goes last and alone, because its emulated CPUs need the machine's.
test:
	hack/install-lab
	go test -timeout 30m -short -parallel 4 ./...
	go test -timeout 45m ./test/node
	@go run ./test/lab/skipped

# The detector needs a C compiler. These are the engine's packages that start goroutines. The skipped test takes minutes under
# the detector, and the simulator's other tests start the same goroutines.
RACE ?= -skip TestInvariantsHold ./internal/engine/plan ./internal/engine/rehearsal/... ./internal/engine/usage
race:
	CGO_ENABLED=1 go test -race -timeout 90m -short $(RACE)

FUZZ_TIME ?= 1m
fuzz:
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' . | sed 's,/[^/]*:func,,' | while read -r package target; do \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZ_TIME) -fuzzminimizetime 10x "$$package" || exit; done

# Every test of the real node, with those that make test leaves out to keep CI under 45 minutes.
test-node:
	hack/install-lab
	go test -timeout 60m ./test/node -slow

# The model of NUMA zones against a real kubelet, on a guest with two of them.
test-numa:
	hack/install-lab
	go test -tags numa ./test/node -run TestNUMA -timeout 40m -v

# The demo cluster on a real control plane, until Ctrl-C.
lab:
	hack/install-lab --servers
	go run ./test/lab/demolab

# .golangci.yml holds the rules that keep internal/engine pure.
lint:
	go vet ./...
	$(GOLANGCI_LINT) run ./...
	hack/check-js
	go mod tidy -diff
	go run ./hack/gendocs -check
	@fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && \
	$(CONTROLLER_GEN) object $(CRD) paths=./api/... output:object:dir=$$fresh output:crd:dir=$$fresh/crds && \
	diff -r $$fresh/crds $(CRDS) && diff $$fresh/zz_generated.deepcopy.go api/v1alpha1/

generate:
	$(CONTROLLER_GEN) object $(CRD) paths=./api/... output:crd:dir=$(CRDS)
	go run ./hack/gendocs

# BENCH takes the flags of bench/speed, such as BENCH=-only=files.
bench: build
	@hack/install-lab --servers
	@go run ./bench/speed $(BENCH)

bench-karpenter:
	@hack/install-lab
	@go test ./test/karpenter -run Seeded -seeds 9 -parallel 9 -timeout 45m -v

# Both need root, for cgroups of their own. docs/results.md has the method.
bench-colocation:
	@go run ./bench/colocation

bench-agent: build
	@hack/install-lab --servers
	@go run ./bench/agent

bench-controller: build
	@hack/install-lab --servers
	@go run ./bench/controller

bench-autosizer: build
	@hack/install-lab --servers
	@go run ./bench/controller -autosizer

# It needs root, for the lab's real node.
bench-reactions:
	@hack/install-lab
	@go test -run '^$$' -bench Reactions -benchtime 7x -timeout 45m ./test/node
