package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/doctor"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/terminal"
)

// newDoctorCommand returns the command that checks a live cluster for what Plimsoll needs. Colocation, in its help, is
// running batch pods on the capacity that other pods leave unused.
func newDoctorCommand() *cobra.Command {
	var flags liveFlags
	var output render.Options
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that Plimsoll can read a cluster and its usage",
		Long: `Try each permission, metric and label that a plan needs, and give the fix for
those that are missing. Say what each node's kernel can do for colocation. The
exit code is 1 if any check failed.`,
		Example: `  plimsoll doctor
  plimsoll doctor --context staging --prometheus http://localhost:9090`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flags.check(); err != nil {
				return err
			}
			diagnosis := doctor.Examine(cmd.Context(), &flags.Live, output.All)
			if err := terminal.Diagnosis(cmd.OutOrStdout(), diagnosis, output); err != nil {
				return err
			}
			if slices.ContainsFunc(diagnosis.Checks, func(c v1alpha1.Check) bool { return c.Status == v1alpha1.CheckFailed }) {
				return errCheckFailed
			}
			return nil
		},
	}
	flags.register(cmd)
	registerOutput(cmd, &output)
	return cmd
}
