// Package cli is the command line: it reads the input, calls the engine and writes the result.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// The exit codes.
const (
	exitDone        = 0
	exitCheckFailed = 1
	exitError       = 2
)

// errCheckFailed is returned by a command whose output has already said what failed.
var errCheckFailed = errors.New("a check failed")

// Main runs the command line, whose first argument is the program's name, and returns the exit code.
func Main(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := NewCommand(args[0])
	root.SetArgs(args[1:])
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return exitDone
	case errors.Is(err, errCheckFailed):
		return exitCheckFailed
	default:
		progress(root, "plimsoll: %v", err)
		return exitError
	}
}

// NewCommand returns the root command. A program named kubectl-plimsoll calls itself "kubectl plimsoll".
func NewCommand(program string) *cobra.Command {
	root := &cobra.Command{
		Use:   "plimsoll",
		Short: "Find how full a Kubernetes cluster can safely be, and free whole nodes",
		Long: `Plimsoll measures what a cluster's workloads really use, plans new requests and
limits, tests them on the cluster's own history, and finds the nodes that it
can then do without.

Results go to stdout and progress to stderr. The exit code is 0 when done, 1 if
a check failed, and 2 for bad input or any other error.`,
		Example: `  plimsoll plan --demo
  plimsoll doctor
  plimsoll plan`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if strings.HasPrefix(filepath.Base(program), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl plimsoll"}
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(newReportCommand(), newPlanCommand(), newExplainCommand(), newFitCommand(), newRehearseCommand(), newApplyCommand(), newCollectCommand(),
		newDoctorCommand(), newStatusCommand(), newControllerCommand(), newAgentCommand())
	return root
}
