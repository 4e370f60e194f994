// Package e2e tests Plimsoll against the real programs that test/lab runs.
package e2e
