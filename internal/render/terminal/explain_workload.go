package terminal

import (
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/section"
	"plimsoll.dev/plimsoll/internal/render/wording"
)

// Workload writes the output of explain workload: the samples, the formula and the constraints behind the requests and
// limits ("sizes") that a plan gives a workload.
func Workload(w io.Writer, e *v1alpha1.WorkloadExplanation, o render.Options) error {
	return render.Write(w, e, o, func(out *render.Builder) { writeWorkload(out, e) })
}

func writeWorkload(out *render.Builder, e *v1alpha1.WorkloadExplanation) {
	w := e.Workload
	syntheticNote(out, e.Cluster)
	out.Heading("%s: %s, %s", w.ObjectRef, wording.Count(w.Replicas, "pod"), wording.Change(string(w.PreviousQoS), string(w.QoS)))
	out.Note("Class %s: %s.", w.Class, w.ClassReason)
	for _, hpa := range w.HPAs {
		out.Note("HPA %q, %s target: %s.", hpa.Name, hpa.Resource,
			wording.Change(fmt.Sprintf("%d%%", hpa.PreviousTargetPercent), fmt.Sprintf("%d%%", hpa.TargetPercent)))
	}
	section.Warnings(out, e.Warnings)
	measured := false
	for i, c := range e.Containers {
		explainContainer(out, w.Containers[i], c)
		measured = measured || c.Samples > 0
	}
	if !measured {
		return
	}
	out.Heading("Terms")
	out.Bullets("BUSY and HIGH are two different levels. Busy-time use is the container's mean use while the whole cluster is busiest. " +
		"High use is near the container's own peak: the larger of its P99 and its highest hourly mean. " +
		"CPU figures are for a typical replica. Memory figures are for the replica that uses most.")
	if b := e.Backtest; b != nil {
		out.Bullets(wording.Backtest(b))
	}
}

// explainContainer explains the sizes of one container: its samples, its levels of use, each step of the formula, and its use by day.
func explainContainer(out *render.Builder, plan v1alpha1.ContainerPlan, e v1alpha1.ContainerExplanation) {
	out.Heading("Container %q (%s)", plan.Name, plan.Type)
	evidence := fmt.Sprintf("%s from %s cover %s. OOM kills: %d.", wording.Count(e.Samples, "sample"), wording.Count(e.Pods, "pod"),
		wording.Span(e.History), e.OOMKills)
	if e.Throttled != nil {
		evidence += fmt.Sprintf(" Throttled in %s of CFS periods.", wording.Percent(e.Throttled))
	}
	if e.PeakRSS != nil {
		evidence += fmt.Sprintf(" Without page cache, memory peaks at %s.", wording.Memory(e.PeakRSS))
	}
	if e.Samples > 0 {
		out.Note("%s", evidence)
	}
	sizes := sizeCells(plan)
	out.Gap()
	out.Table("|REQUEST|LIMIT|>P50|>P95|>P99|>BUSY|>HIGH|>PEAK", [][]string{
		append([]string{"CPU", sizes[0], sizes[1]}, levelCells(e.CPU.Levels, wording.CPU)...),
		append([]string{"Memory", sizes[2], sizes[3]}, levelCells(e.Memory.Levels, wording.Memory)...),
	})
	out.Gap()
	for _, step := range e.CPU.Steps {
		out.Bullets("CPU: " + step)
	}
	for _, step := range e.Memory.Steps {
		out.Bullets("Memory: " + step)
	}
	if s := plan.Suggestion; s != nil {
		out.Bullets(fmt.Sprintf("Suggested, in %s: request %s CPU and %s.", s.Object, wording.CPU(s.Requests.CPU),
			wording.Memory(s.Requests.Memory)))
	}

	var rows [][]string
	for _, d := range e.Days {
		if d.Peak != (v1alpha1.Resources{}) {
			rows = append(rows, []string{d.From.Format("Mon " + time.DateOnly), wording.CPU(d.Mean.CPU), wording.CPU(d.Peak.CPU),
				wording.Memory(d.Mean.Memory), wording.Memory(d.Peak.Memory)})
		}
	}
	if len(rows) > 0 {
		out.Gap()
		out.Table("24 HOURS FROM|>CPU MEAN|>PEAK|>MEMORY MEAN|>PEAK", rows)
	}
}

// levelCells returns a container's levels of use: P50, P95, P99, busy, high and peak. Busy is the mean while the cluster is
// at its busiest, and high is the larger of P99 and the highest hour. The levels are nil without a history.
func levelCells(l *v1alpha1.Levels, format func(*resource.Quantity) string) []string {
	if l == nil {
		return []string{wording.Unknown, wording.Unknown, wording.Unknown, wording.Unknown, wording.Unknown, wording.Unknown}
	}
	return []string{format(&l.P50), format(&l.P95), format(&l.P99), format(&l.Busy), format(&l.High), format(&l.Peak)}
}
