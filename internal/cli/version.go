package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is the version that make dist sets through the linker. It is empty in other builds.
var release string

// ownVersion returns the release's version, or else the tag or commit that Go recorded at build time.
func ownVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(release, info.Main.Version, "(devel)")
	}
	return cmp.Or(release, "(devel)")
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  plimsoll version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "plimsoll %s %s/%s %s\n", ownVersion(), runtime.GOOS, runtime.GOARCH,
				runtime.Version())
			return err
		},
	}
}
