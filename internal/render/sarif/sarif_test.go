package sarif

import (
	"testing"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

func TestPlaceOf(t *testing.T) {
	places := map[cluster.Ref]cluster.FileLocation{
		{Kind: "Deployment", Namespace: "a", Name: "web"}: {File: "a.yaml"},
		{Kind: "Deployment", Namespace: "b", Name: "web"}: {File: "b.yaml"},
	}
	for ref, want := range map[cluster.Ref]string{
		{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "b", Name: "web"}: "b.yaml",
		{Kind: "Deployment", Namespace: "b", Name: "other"}:                      "",
		{Kind: "Namespace", Name: "b"}:                                           "b.yaml",
		{Kind: "Namespace", Name: "c"}:                                           "",
		{Kind: "Cluster"}:                                                        "a.yaml",
	} {
		if place, known := placeOf(ref, places); place.File != want || known != (want != "") {
			t.Errorf("%s: got %q and %t, want %q", ref, place.File, known, want)
		}
	}
}
