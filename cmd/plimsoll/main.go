// Plimsoll finds how full a Kubernetes cluster can safely be, and frees whole nodes.
package main

import (
	"context"
	"os"

	"plimsoll.dev/plimsoll/internal/cli"
)

func main() {
	os.Exit(cli.Main(context.Background(), os.Args, os.Stdin, os.Stdout, os.Stderr))
}
