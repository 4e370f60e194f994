// Package sarif writes a report's findings in the format that code scanning tools read.
package sarif

import (
	"io"
	"maps"
	"net/url"
	"path/filepath"
	"slices"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
	"plimsoll.dev/plimsoll/internal/render"
)

// object is a JSON object in a SARIF log. So few fields are written that they have no types of their own.
type object = map[string]any

// Write writes a report's findings as SARIF 2.1.0. Places has the file and line of each object, and may be nil.
func Write(w io.Writer, report *v1alpha1.Report, places map[cluster.Ref]cluster.FileLocation) error {
	summaries := v1alpha1.Rules()
	names := slices.Sorted(maps.Keys(summaries))
	rules := []object{}
	results := []object{}
	for _, name := range names {
		rules = append(rules, object{"id": name, "shortDescription": object{"text": summaries[name]}})
	}
	for _, f := range report.Findings {
		location := object{"logicalLocations": []object{{"fullyQualifiedName": f.Object.String(), "kind": "resource"}}}
		if place, known := placeOf(f.Object, places); known {
			location["physicalLocation"] = object{
				"artifactLocation": object{"uri": uriOf(place.File)}, "region": object{"startLine": place.Line},
			}
		}
		results = append(results, object{
			"ruleId": f.Rule, "ruleIndex": slices.Index(names, f.Rule), "level": f.Severity,
			"message": object{"text": f.Object.String() + ": " + f.Message + ". " + f.Fix}, "locations": []object{location},
		})
	}
	return render.WriteJSON(w, object{
		"version": "2.1.0",
		"runs":    []object{{"tool": object{"driver": object{"name": "plimsoll", "rules": rules}}, "results": results}},
	})
}

// placeOf returns where an object is defined. A namespace or the cluster may have no manifest,
// and then gets the place of the first object in it, because code scanning shows no result without a place.
func placeOf(ref cluster.Ref, places map[cluster.Ref]cluster.FileLocation) (cluster.FileLocation, bool) {
	ref.APIVersion = ""
	if place, known := places[ref]; known || (ref.Kind != "Namespace" && ref.Kind != "Cluster") {
		return place, known
	}
	for _, other := range slices.SortedFunc(maps.Keys(places), cluster.CompareRefs) {
		if other.Namespace == ref.Name || ref.Kind == "Cluster" {
			return places[other], true
		}
	}
	return cluster.FileLocation{}, false
}

// uriOf returns a file: URI for an absolute path, and a relative reference for any other.
func uriOf(path string) string {
	uri := url.URL{Path: filepath.ToSlash(filepath.Clean(path))}
	if filepath.IsAbs(path) {
		uri.Scheme = "file"
	}
	return uri.String()
}
