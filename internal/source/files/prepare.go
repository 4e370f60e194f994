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

// prepare decodes a long list's items on every core. It leaves those that fail, so that their errors come in order and are worded as ever.
func prepare(items []*value, list header) {
	const leastShare = 64
	if len(items) < leastShare {
		return
	}
	var group sync.WaitGroup
	for share := range slices.Chunk(items, max(leastShare, len(items)/runtime.GOMAXPROCS(0)+1)) {
		group.Go(func() {
			own, recent := *share[0].file, &recentPod{} // a file counts its lines as it goes
			for _, item := range share {
				v := *item
				if v.file, v.recent = &own, recent; v.identify(list) != nil {
					continue
				}
				if d, known := decoders()[v.Kind]; known {
					if e, err := d.decode(&v); err == nil {
						item.header, item.prepared = v.header, e
					}
				}
			}
		})
	}
	group.Wait()
}

// recentPod decodes pods. Replicas follow each other in a list, and share the parts whose text is the same.
// That takes a third of the time and of the memory, and is safe because nothing changes an object that has been read.
type recentPod struct {
	Metadata struct {
		metav1.ObjectMeta
		Labels          recent[map[string]string]       `json:"labels"`
		OwnerReferences recent[[]metav1.OwnerReference] `json:"ownerReferences"`
	} `json:"metadata"`
	Spec struct {
		corev1.PodSpec
		Containers     recent[[]corev1.Container]                `json:"containers"`
		InitContainers recent[[]corev1.Container]                `json:"initContainers"`
		Affinity       recent[*corev1.Affinity]                  `json:"affinity"`
		Tolerations    recent[[]corev1.Toleration]               `json:"tolerations"`
		Spreads        recent[[]corev1.TopologySpreadConstraint] `json:"topologySpreadConstraints"`
	} `json:"spec"`
	Status corev1.PodStatus `json:"status"`
}

func (r *recentPod) decode(v *value, pod *corev1.Pod) error {
	meta, spec := &r.Metadata, &r.Spec
	// A repeated key is an error here, as only decoding the whole would merge its values.
	err := json.Unmarshal(v.text(), r, jsontext.AllowInvalidUTF8(true), modestQuantities)
	pod.ObjectMeta, pod.Spec, pod.Status = meta.ObjectMeta, spec.PodSpec, r.Status
	meta.ObjectMeta, spec.PodSpec, r.Status = metav1.ObjectMeta{}, corev1.PodSpec{}, corev1.PodStatus{}
	pod.Labels, pod.OwnerReferences = meta.Labels.take(), meta.OwnerReferences.take()
	pod.Spec.Containers, pod.Spec.InitContainers = spec.Containers.take(), spec.InitContainers.take()
	pod.Spec.Affinity, pod.Spec.Tolerations, pod.Spec.TopologySpreadConstraints = spec.Affinity.take(), spec.Tolerations.take(), spec.Spreads.take()
	return err
}

// recent is a field that remembers its last text and value.
type recent[T any] struct {
	text    []byte
	value   T
	present bool
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (r *recent[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	text, err := decoder.ReadValue()
	if err == nil && !bytes.Equal(text, r.text) {
		var value T
		if err = json.Unmarshal(text, &value, lenient()); err == nil {
			r.text, r.value = append(r.text[:0], text...), value
		}
	}
	r.present = err == nil
	return err
}

// take returns the value, if the object that was decoded last had the field.
func (r *recent[T]) take() (value T) {
	if r.present {
		value, r.present = r.value, false
	}
	return value
}
