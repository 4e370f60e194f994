package e2e

import (
	"os"
	"path/filepath"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"plimsoll.dev/plimsoll/test/lab"
)

func TestRepoEditsHelmValues(t *testing.T) {
	t.Parallel()
	lab.ForTest(t, lab.Helm)
	dir := t.TempDir()
	check(t, txtar.Write(must(txtar.ParseFile("testdata/helm.txtar"))(t), dir))
	read := func(name string) string { return string(must(os.ReadFile(filepath.Join(dir, name)))(t)) }
	args := []string{"apply", "--plan", filepath.Join(dir, "plan.yaml"), "--repo", dir}

	stdout, _ := plimsoll(t, 0, args...)
	contains(t, stdout, "Workloads edited: 0", "map its release with --helm", "Set app requests.cpu=250m")

	args = append(args, "--helm", "shop/site=chart,common.yaml,prod.yaml")
	defaults, common := read("chart/values.yaml"), read("common.yaml")
	stdout, _ = plimsoll(t, 0, args...)
	contains(t, stdout, "Workloads edited: 2",
		"site-left: prod.yaml: workers.resources.requests.cpu also sizes a container that the plan does not give the same",
		"site-fixed: prod.yaml: no value of the chart was found to set")
	if diff := gocmp.Diff(read("want.txt"), read("prod.yaml")); diff != "" || read("chart/values.yaml") != defaults || read("common.yaml") != common {
		t.Errorf("the values differ, or another file has changed:\n%s", diff)
	}
	stdout, _ = plimsoll(t, 0, args...)
	contains(t, stdout, "Workloads edited: 0. Already as planned: 2")

	_, stderr := plimsoll(t, 2, append(args, "--helm", "shop/other=chart,common.yaml")...)
	contains(t, stderr, "releases shop/other and shop/site share the values file")
	_, stderr = plimsoll(t, 2, append(args, "--helm", "shop/other=stable/chart,prod.yaml")...)
	contains(t, stderr, "release shop/other: stable/chart is not in the folder", "helm pull")
}
