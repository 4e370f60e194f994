package v1alpha1_test

import (
	"bytes"
	"os"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// testdata/resources.yaml has custom resources of the release c387dcd. It must never be rewritten.
func TestReleasedResourcesOpenWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/resources.yaml")
	if err != nil {
		t.Fatal(err)
	}
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	for document := range bytes.SplitSeq(stored, []byte("---\n")) {
		if _, _, err := decoder.Decode(document, nil, nil); err != nil {
			t.Errorf("%v in:\n%s", err, document)
		}
	}
}
