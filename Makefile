GOLANGCI_LINT_VERSION := 2.12.2
# The golangci-lint on PATH if there is one, and otherwise the pinned one, built on first use.
GOLANGCI_LINT ?= $(or $(shell command -v golangci-lint),go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION))

.PHONY: build test lint generate lab

build:
	CGO_ENABLED=0 go build -o bin/plimsoll ./cmd/plimsoll

test:
	hack/install-lab
	go test -timeout 20m ./...

# The demo cluster on a real control plane, until Ctrl-C.
lab: build
	hack/install-lab
	go run ./test/lab/demolab

# .golangci.yml holds the rules that keep internal/engine pure.
lint:
	go vet ./...
	$(GOLANGCI_LINT) run ./...
	go mod tidy -diff
	go run ./hack/gendocs -check

generate:
	go run ./hack/gendocs
