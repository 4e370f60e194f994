package section

import (
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/render"
	"plimsoll.dev/plimsoll/internal/render/wording"
)

// Incidents lists a rehearsal's incidents by workload and kind, for today's cluster and for the one that column names.
// longWait is as for wording.IncidentKinds.
func Incidents(out *render.Builder, workloads []v1alpha1.WorkloadIncidents, column, longWait string) {
	var rows [][]string
	for _, w := range workloads {
		for _, kind := range wording.IncidentKinds(w, longWait) {
			rows = append(rows, []string{wording.Name(w.ObjectRef), kind.Name, wording.Number(kind.Today), wording.Number(kind.Planned)})
		}
	}
	if len(rows) == 0 {
		return
	}
	shown, more := render.Few(out, rows, render.FewRows)
	out.Heading("Incidents in the rehearsal, by workload")
	out.Table("WORKLOAD|INCIDENT|>TODAY|>"+column, shown)
	out.More(more)
	if longWait == wording.LongPending {
		PendingIsSimulated(out, workloads)
	}
}

// PendingIsSimulated says why a rehearsal of today's cluster can have more Pending pods than a report shows.
func PendingIsSimulated(out *render.Builder, workloads []v1alpha1.WorkloadIncidents) {
	if slices.ContainsFunc(workloads, func(w v1alpha1.WorkloadIncidents) bool { return w.Today.Stranded > 0 }) {
		out.Note("The Pending counts are simulated, because the history does not record which pods really waited. " +
			"A pod counts if today's nodes have no room for its requests when it is due to start. Each run of a CronJob is a new pod.")
	}
}
