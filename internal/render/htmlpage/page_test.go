package htmlpage

import (
	"bytes"
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/audit"
	"plimsoll.dev/plimsoll/internal/engine/usage"
)

func TestThePolicyAllowsExactlyThePagesOwnScriptAndStyle(t *testing.T) {
	var out strings.Builder
	if err := (&Page{Report: &v1alpha1.Report{}, Charts: &audit.Charts{}}).Write(&out); err != nil {
		t.Fatal(err)
	}
	policy := html.UnescapeString(regexp.MustCompile(`content="(default-src [^"]*)"`).FindStringSubmatch(out.String())[1])
	inline := func(pattern string) string {
		return hashSource(regexp.MustCompile(pattern).FindStringSubmatch(out.String())[1])
	}
	want := "default-src 'none'; img-src data:; style-src " + inline(`(?s)<style>(.*?)</style>`) + "; script-src " +
		inline(`(?s)<script type="module">(.*?)</script>`)
	if policy != want {
		t.Errorf("got %s, want %s", policy, want)
	}
}

func TestEveryScriptIsInThePage(t *testing.T) {
	entries, err := scripts.ReadDir("assets")
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if !slices.Contains(scriptOrder, entry.Name()) {
			t.Errorf("scriptOrder lacks %s", entry.Name())
		}
	}
}

func TestOnlyAPlanThatIsNotUnsafeLeadsToApply(t *testing.T) {
	for verdict, want := range map[v1alpha1.Verdict]bool{v1alpha1.VerdictSafe: true, v1alpha1.VerdictUnsafe: false} {
		page := &Page{
			Report: &v1alpha1.Report{Total: v1alpha1.GroupReport{Nodes: 3}},
			Plan:   &v1alpha1.Plan{Workloads: []v1alpha1.WorkloadPlan{{Changed: true}}, Rehearsal: &v1alpha1.PlanRehearsal{}},
		}
		page.Plan.Rehearsal.Verdict = verdict
		steps := page.summary().Steps
		got := slices.ContainsFunc(steps, func(step nextStep) bool { return strings.HasPrefix(step.Command, "plimsoll apply") })
		if got != want || len(steps) != shownSteps {
			t.Errorf("a plan that is %s has the steps %v", verdict, steps)
		}
	}
}

func TestATraceKeepsGapsAndRoundsPeaksUp(t *testing.T) {
	gap := usage.Gaps(1)[0]
	trace := encodeTrace([]float32{1, gap, 500}, []float32{1, gap, 1000})
	if !bytes.Equal(trace.Mean, []byte{0, traceGap, traceLevels / 2}) || !bytes.Equal(trace.Peak, []byte{1, traceGap, traceLevels}) {
		t.Errorf("got %+v", trace)
	}
	if trace := encodeTrace(usage.Gaps(3), usage.Gaps(3)); trace != nil {
		t.Errorf("a trace with no sample is %+v, want nil", trace)
	}
}
