package runbook

import (
	"strings"
	"testing"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

func TestCommandQuotesOnlyWhatTheShellWouldRead(t *testing.T) {
	if got, want := command("kubectl", "--namespace=a", "it's $(x)"), `kubectl --namespace=a 'it'\''s $(x)'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnHPAHasItsLowerTargetDuringARollout(t *testing.T) {
	for target, wantFirst := range map[int32]string{40: "horizontalpodautoscaler/web", 80: "deployment/web"} {
		c := &component{folder: &folder{plan: &v1alpha1.Plan{}, files: map[string][]byte{}}, dir: "step"}
		c.addResize(&v1alpha1.WorkloadPlan{
			ObjectRef: v1alpha1.ObjectRef{Kind: "Deployment", Namespace: "shop", Name: "web"},
			HPAs:      []v1alpha1.HPATarget{{Name: "web", Resource: "cpu", PreviousTargetPercent: 60, TargetPercent: target}},
		})
		if !c.finish() {
			t.Fatal("the step is empty")
		}
		for script, want := range map[string]bool{"apply.sh": true, "rollback.sh": false} {
			_, patches, _ := strings.Cut(string(c.files["step/"+script]), "kubectl patch ")
			if strings.HasPrefix(patches, wantFirst) != want {
				t.Errorf("for a target of %d%%, %s is in the wrong order:\n%s", target, script, c.files["step/"+script])
			}
		}
	}
}

func TestFileNamesAreSafeAndUnique(t *testing.T) {
	f := &folder{files: map[string][]byte{}}
	for _, want := range []string{"shop_-.-a.yaml", "shop_-.-a_2.yaml"} {
		if got := f.addYAML("step", "", 1, "Shop", "../a"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
