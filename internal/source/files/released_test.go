package files_test

import (
	"testing"

	"plimsoll.dev/plimsoll/internal/engine/policy"
	"plimsoll.dev/plimsoll/internal/source/files"
)

// The files in testdata/released are from the manual of the release c387dcd. They must never be rewritten.
// Both readers refuse a key that they do not know.
func TestReleasedSettingsOpenWhole(t *testing.T) {
	stored, err := files.ReadPolicy("testdata/released/policy.yaml", nil)
	if err == nil {
		_, err = policy.New(stored)
	}
	if err != nil || len(stored.Workloads) != 2 {
		t.Errorf("the policy is %+v: %v", stored, err)
	}
	if scenario, err := files.ReadScenario("testdata/released/scenario.yaml", nil); err != nil || len(scenario.Events) != 9 {
		t.Errorf("the scenario is %+v: %v", scenario, err)
	}
}
