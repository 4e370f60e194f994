package apply

import (
	"encoding/json"
	"errors"
	"os"
	"runtime"
	"strings"
	"testing"

	apiruntime "k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/source/files"
)

func TestAnEditIsInTheJournalEvenIfItsWriteFails(t *testing.T) {
	f := newFakeCluster(t, "1/1Gi")
	api := f.run.client.(*dynamicfake.FakeDynamicClient)
	api.PrependReactor("update", "nodes", func(clienttesting.Action) (bool, apiruntime.Object, error) {
		return true, nil, errors.New("the connection was lost")
	})
	if err := f.run.cordon(t.Context(), v1alpha1.PurposeRetire, "n1"); err == nil {
		t.Fatal("the write did not fail")
	}
	saved, err := files.ReadJournal(f.run.Journal)
	f.check(err)
	if len(saved.Edits) != 1 {
		t.Errorf("the journal has %v", saved.Edits)
	}
	info, err := os.Stat(f.run.Journal)
	f.check(err)
	if runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("the journal's mode is %v", info.Mode())
	}
}

func TestRevertRestoresOnlyFieldsThatNobodyElseHasChanged(t *testing.T) {
	const zone = "metadata.labels.zone"
	f := newFakeCluster(t, "1/1Gi")
	for _, node := range []string{"n1", "n2"} {
		f.setField(node, zone, "original")
		for range 2 { // A resumed run repeats the edit, and must keep the original value in the journal.
			edit := v1alpha1.Edit{Purpose: v1alpha1.PurposeRoom, Object: nodeRef(node)}
			f.check(f.run.ensure(t.Context(), edit, proposeValue(zone, "edited")))
		}
	}
	f.setField("n2", zone, "someone else's")
	f.check(f.run.revert(t.Context(), purpose(v1alpha1.PurposeRoom)))
	if n1, n2 := f.field("n1", zone), f.field("n2", zone); n1 != "original" || n2 != "someone else's" {
		t.Errorf("the values are %q and %q", n1, n2)
	}
	if len(f.run.journal.Edits) > 0 || !strings.Contains(f.out.String(), "has been changed by someone else") {
		t.Errorf("the journal has %v, and the output is:\n%s", f.run.journal.Edits, &f.out)
	}
}

// fromJSON decodes numbers as float64, as they are when they come from the journal.
func fromJSON(t *testing.T, text string) (value any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// Each case reverts an edit from before to after, in a field that has the value now. An empty want is a conflict.
func TestMerge(t *testing.T) {
	for name, c := range map[string]struct{ before, after, now, want string }{
		"the edit is reverted":            {`{"a":1}`, `{"a":2}`, `{"a":2}`, `{"a":1}`},
		"another's key is kept":           {`{"a":1}`, `{"a":2}`, `{"a":2,"b":3}`, `{"a":1,"b":3}`},
		"an added key is removed":         {`{}`, `{"a":2}`, `{"a":2,"b":3}`, `{"b":3}`},
		"another's value is a conflict":   {`{"a":1}`, `{"a":2}`, `{"a":3}`, ``},
		"an item is found after a move":   {`[1,2]`, `[1,5]`, `[5,9,1]`, `[2,9,1]`},
		"a replaced item is a conflict":   {`[1,2]`, `[1,5]`, `[1,6]`, ``},
		"an untouched key may be changed": {`{"a":1,"b":1}`, `{"a":2,"b":1}`, `{"a":2,"b":7}`, `{"a":1,"b":7}`},
	} {
		merged, ok := merge(fromJSON(t, c.now), fromJSON(t, c.before), fromJSON(t, c.after), fromJSON(t, c.before))
		if ok != (c.want != "") || (ok && toJSON(merged) != c.want) {
			t.Errorf("%s: got %s and %t, want %q", name, toJSON(merged), ok, c.want)
		}
	}
}

func TestEachHPAMetricHasItsLowerTargetDuringARollout(t *testing.T) {
	metrics := func(cpu, memory string) any {
		return fromJSON(t, `[{"resource": {"name": "cpu", "target": {"averageUtilization": `+cpu+`}}},
			{"containerResource": {"name": "memory", "target": {"averageUtilization": `+memory+`}}}]`)
	}
	got := lowerTargets(v1alpha1.Field{Old: metrics("50", "90"), New: metrics("80", "70")})
	if !equal(got, metrics("50", "70")) {
		t.Errorf("the metrics are %s", toJSON(got))
	}
}
