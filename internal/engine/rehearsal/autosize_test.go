package rehearsal

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/fixture"
)

// autosized rehearses two pods with a history of 14 days, under an Autosizer from the fourth day on.
func autosized(t *testing.T, history fixture.Curve) *v1alpha1.Rehearsal {
	t.Helper()
	b := fixture.New()
	b.AddNodes(2, "8/32Gi")
	b.Deploy("web", fixture.Spec("4/2Gi", "-/4Gi"), "n1", "n2").Use(history)
	c, u, p := b.Build(t)
	r, err := Autosize(Input{Cluster: c, Usage: u, Policy: p}, 3*fixture.Day)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestAnAutosizerDecidesFromThePastAlone(t *testing.T) {
	calm := fixture.Daily(14, 1, 1000)
	release := fixture.New().Grid.Start.Add(8 * fixture.Day)
	split := func(resizes []v1alpha1.Resize) (before, after []v1alpha1.Resize) {
		first := slices.IndexFunc(append(resizes, v1alpha1.Resize{Time: release}), func(r v1alpha1.Resize) bool { return !r.Time.Before(release) })
		return resizes[:first], resizes[first:]
	}
	want, _ := split(autosized(t, calm).Resizes)
	got, later := split(autosized(t, calm.Between(8*fixture.Day, 14*fixture.Day, fixture.Sample{Cores: 3, MiB: 3000})).Resizes)
	if len(want) == 0 || !reflect.DeepEqual(got, want) {
		t.Errorf("later usage has changed the decisions from %+v to %+v", want, got)
	}
	if len(later) == 0 || later[0].Time.Sub(release) > 10*time.Minute {
		t.Errorf("after the use has tripled, the decisions are %+v", later)
	}
}

func TestAnAutosizerSavesAPodThatOutgrowsItsLimit(t *testing.T) {
	r := autosized(t, func(t time.Duration) fixture.Sample { return fixture.Sample{Cores: 1, MiB: 1000 + 15*t.Hours()} })
	if today, planned := r.Today.Totals.OOMKills, r.Planned.Totals.OOMKills; today == 0 || planned > 0 || r.Verdict != v1alpha1.VerdictSafe {
		t.Errorf("the kills go from %d to %d, and the verdict is %s", today, planned, r.Verdict)
	}
}

func TestAnAutosizerIsRefusedOnAnOldKubernetes(t *testing.T) {
	b := fixture.New()
	b.AddNodes(1, "8/32Gi")[0].Status.NodeInfo.KubeletVersion = "v1.32.4"
	b.Deploy("web", fixture.Spec("4/2Gi", "-/4Gi"), "n1").Use(fixture.Flat(1, 1000))
	c, u, p := b.Build(t)
	if _, err := Autosize(Input{Cluster: c, Usage: u, Policy: p}, 0); err == nil || !strings.Contains(err.Error(), "needs Kubernetes 1.33") {
		t.Errorf("the error is %v", err)
	}
}
