package cli

import (
	"io"

	"plimsoll.dev/plimsoll/internal/engine/audit"
	"plimsoll.dev/plimsoll/internal/render"
)

// writeSheet adds to a sheet what it lacks of today's cluster, and writes its page.
func (in *input) writeSheet(w io.Writer, sheet *render.Sheet) (err error) {
	in.stage("Drawing the page")
	if sheet.Report == nil {
		if sheet.Report, err = audit.Report(in.cluster, in.usage, in.policy); err != nil {
			return err
		}
	}
	if sheet.Sketch, err = audit.NewSketch(in.cluster, in.usage, in.policy); err != nil {
		return err
	}
	return sheet.Write(w)
}
