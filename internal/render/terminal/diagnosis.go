package terminal

import (
	"fmt"
	"io"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/render"
)

// Diagnosis writes the output of the doctor command: the result of each check of the cluster, with its fix.
func Diagnosis(w io.Writer, d *v1alpha1.Diagnosis, o render.Options) error {
	return render.Write(w, d, o, func(out *render.Builder) {
		for _, check := range d.Checks {
			text := check.Name + ": " + check.Message
			if check.Fix != "" {
				text += ". Fix: " + check.Fix
			}
			if out.Format == render.Markdown {
				out.Bullets(string(check.Status) + ": " + text)
			} else {
				out.Labelled(fmt.Sprintf("%-9s", check.Status), text)
			}
		}
	})
}
