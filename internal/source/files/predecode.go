package files

import (
	"bytes"
	"runtime"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file speeds up the reading of long lists, by decoding their items in parallel before the Reader reaches them. A value
// is the text of one item, and a header is its kind, API version and name.

// predecode starts to decode the items of a long list on all cores, and returns a function that waits for that. An
// item that fails is left as it is, so that the sequential reader reports the first error in the list.
func predecode(items []*value, list header) (wait func()) {
	const leastChunk = 64
	var group sync.WaitGroup
	if len(items) >= leastChunk {
		for chunk := range slices.Chunk(items, max(leastChunk, len(items)/runtime.GOMAXPROCS(0)+1)) {
			ownFile := *chunk[0].file // Each goroutine needs a copy, because file.line writes to a cache.
			group.Go(func() { predecodeChunk(chunk, list, &ownFile) })
		}
	}
	return group.Wait
}

// predecodeChunk decodes some items, and stores the result in each one that succeeds.
func predecodeChunk(items []*value, list header, ownFile *file) {
	pods := &podDecoder{}
	for _, item := range items {
		v := *item
		v.file = ownFile
		if pods.identify(&v, list) != nil {
			continue
		}
		if d, known := decoders()[v.Kind]; known {
			if e, err := d.decode(&v); err == nil {
				item.header = v.header
				item.identified = true
				item.predecoded = e
			}
		}
	}
}

// podDecoder is what pods are decoded into, one after another. Replicas follow each other in a list, so consecutive
// pods share the memory of each large field whose text is the same. That cuts the time and the memory to a third. It
// is safe because nothing changes an object after it has been read.
type podDecoder struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Items      *items `json:"items"`
	Metadata   struct {
		metav1.ObjectMeta
		Continue        string                               `json:"continue"`
		Labels          cachedField[map[string]string]       `json:"labels"`
		OwnerReferences cachedField[[]metav1.OwnerReference] `json:"ownerReferences"`
	} `json:"metadata"`
	Spec struct {
		corev1.PodSpec
		Containers     cachedField[[]corev1.Container]                `json:"containers"`
		InitContainers cachedField[[]corev1.Container]                `json:"initContainers"`
		Affinity       cachedField[*corev1.Affinity]                  `json:"affinity"`
		Tolerations    cachedField[[]corev1.Toleration]               `json:"tolerations"`
		Spreads        cachedField[[]corev1.TopologySpreadConstraint] `json:"topologySpreadConstraints"`
	} `json:"spec"`
	Status corev1.PodStatus `json:"status"`
}

// identify decodes a value's header, as value.identify does, and also the whole value if it is a pod. If the start of the
// text suggests a pod, the text is read only once.
func (r *podDecoder) identify(v *value, list header) error {
	const start = 128 // bytes
	likely := list.Kind == "Pod" || bytes.Contains(v.text()[:min(start, v.end-v.start)], []byte(`"Pod"`))
	if likely && r.read(v, list) {
		return nil
	}
	err := v.identify(list)
	if err == nil && !likely && v.Kind == "Pod" {
		r.read(v, list)
	}
	return err
}

// read decodes a value's header and its pod together. It reports whether that succeeded and the value is a pod.
func (r *podDecoder) read(v *value, list header) bool {
	// A repeated key is an error here, because a cachedField cannot merge two values. The sequential reader then takes the pod.
	err := json.Unmarshal(v.text(), r, jsontext.AllowInvalidUTF8(true), boundedQuantities)
	h := header{APIVersion: r.APIVersion, Kind: r.Kind, Items: r.Items}
	pod := r.take()
	h.Metadata.Name = pod.Name
	h.Metadata.GenerateName = pod.GenerateName
	h.Metadata.Namespace = pod.Namespace
	h.inherit(list)
	if err != nil || h.Kind != "Pod" {
		return false
	}
	v.header = h
	v.pod = pod
	return true
}

// take returns the pod that was decoded last, and clears the decoder for the next.
func (r *podDecoder) take() *corev1.Pod {
	meta, spec := &r.Metadata, &r.Spec
	pod := &corev1.Pod{ObjectMeta: meta.ObjectMeta, Spec: spec.PodSpec, Status: r.Status}
	r.APIVersion = ""
	r.Kind = ""
	r.Items = nil
	meta.ObjectMeta = metav1.ObjectMeta{}
	spec.PodSpec = corev1.PodSpec{}
	r.Status = corev1.PodStatus{}
	pod.Labels = meta.Labels.take()
	pod.OwnerReferences = meta.OwnerReferences.take()
	pod.Spec.Containers = spec.Containers.take()
	pod.Spec.InitContainers = spec.InitContainers.take()
	pod.Spec.Affinity = spec.Affinity.take()
	pod.Spec.Tolerations = spec.Tolerations.take()
	pod.Spec.TopologySpreadConstraints = spec.Spreads.take()
	return pod
}

// cachedField is a JSON field that reuses its last value if its text has not changed.
type cachedField[T any] struct {
	text  []byte
	value T
	// present is whether the field has been decoded since the last take.
	present bool
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (r *cachedField[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	text, err := decoder.ReadValue()
	if err == nil && !bytes.Equal(text, r.text) {
		var value T
		err = json.Unmarshal(text, &value, lenientJSON())
		if err == nil {
			r.text = append(r.text[:0], text...)
			r.value = value
		}
	}
	r.present = err == nil
	return err
}

// take returns the field's value, or the zero value if the object that was decoded last lacked the field.
func (r *cachedField[T]) take() (value T) {
	if r.present {
		value = r.value
		r.present = false
	}
	return value
}
