package cluster

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/api/v1alpha1"
)

// Resource is CPU or memory, the two resources that are measured and sized.
type Resource int

// The resources. CPU is counted in millicores and memory in bytes.
const (
	CPU Resource = iota
	Memory
	// Resources is the number of resources, so that `for r := range Resources` visits each.
	Resources
)

// Core is one CPU in millicores. MiB and GiB are in bytes.
const (
	Core = 1000
	MiB  = 1 << 20
	GiB  = 1 << 30
)

// Name returns the resource's name in the Kubernetes API.
func (r Resource) Name() corev1.ResourceName {
	if r == CPU {
		return corev1.ResourceCPU
	}
	return corev1.ResourceMemory
}

// String returns the resource's name as it is written in a sentence.
func (r Resource) String() string {
	if r == CPU {
		return "CPU"
	}
	return "memory"
}

// Quantity returns an amount of the resource in its shortest exact form.
func (r Resource) Quantity(amount int64) *resource.Quantity {
	if r == CPU {
		return resource.NewMilliQuantity(amount, resource.DecimalSI)
	}
	if amount%MiB != 0 && amount%1000 == 0 {
		return resource.NewQuantity(amount, resource.DecimalSI)
	}
	return resource.NewQuantity(amount, resource.BinarySI)
}

// Measured returns a measurement as a quantity, rounded up to 1m or 1Ki.
func (r Resource) Measured(amount float64) *resource.Quantity {
	if r == CPU {
		return r.Quantity(int64(math.Ceil(amount)))
	}
	return resource.NewQuantity(int64(math.Ceil(amount/1024))*1024, resource.BinarySI)
}

// Amount converts a quantity to millicores or bytes, rounding up.
func (r Resource) Amount(q resource.Quantity) int64 {
	if r == CPU {
		return q.MilliValue()
	}
	return q.Value()
}

// Format returns an amount with about three significant digits and its unit, for people to read.
func (r Resource) Format(amount float64) string {
	switch {
	case amount == 0:
		return "0"
	case r == CPU && amount < Core:
		return fmt.Sprintf("%.0fm", math.Ceil(amount))
	case r == CPU:
		return threeDigits(amount / Core)
	case amount < GiB:
		return fmt.Sprintf("%.0fMi", math.Ceil(amount/MiB))
	case amount < 10*1024*GiB:
		return threeDigits(amount/GiB) + "Gi"
	default:
		return threeDigits(amount/1024/GiB) + "Ti"
	}
}

func threeDigits(v float64) string {
	scale := math.Pow(10, max(0, 2-math.Floor(math.Log10(v))))
	return strconv.FormatFloat(math.Round(v*scale)/scale, 'f', -1, 64)
}

// Amounts holds millicores and bytes, indexed by Resource.
type Amounts [Resources]int64

// AmountsOf picks CPU and memory out of a resource list.
func AmountsOf(list corev1.ResourceList) Amounts {
	return Amounts{CPU.Amount(list[corev1.ResourceCPU]), Memory.Amount(list[corev1.ResourceMemory])}
}

// AmountsIn converts the resources of a Plimsoll document, such as a plan. An absent resource becomes zero.
func AmountsIn(document v1alpha1.Resources) (a Amounts) {
	for r, q := range [Resources]*resource.Quantity{document.CPU, document.Memory} {
		if q != nil {
			a[r] = Resource(r).Amount(*q)
		}
	}
	return a
}

// Plus returns a + b.
func (a Amounts) Plus(b Amounts) Amounts { return Amounts{a[CPU] + b[CPU], a[Memory] + b[Memory]} }

// Minus returns a - b.
func (a Amounts) Minus(b Amounts) Amounts { return Amounts{a[CPU] - b[CPU], a[Memory] - b[Memory]} }

// Times returns a x n.
func (a Amounts) Times(n int) Amounts { return Amounts{a[CPU] * int64(n), a[Memory] * int64(n)} }

// Max returns the larger of a and b in each resource.
func (a Amounts) Max(b Amounts) Amounts {
	return Amounts{max(a[CPU], b[CPU]), max(a[Memory], b[Memory])}
}

// Within reports whether a is at most b in both resources.
func (a Amounts) Within(b Amounts) bool { return a[CPU] <= b[CPU] && a[Memory] <= b[Memory] }

// Share returns the fraction of whole that a takes, in the resource of which it takes the most.
func (a Amounts) Share(whole Amounts) float64 {
	return max(float64(a[CPU])/float64(max(1, whole[CPU])), float64(a[Memory])/float64(max(1, whole[Memory])))
}

// Total converts the amounts for a Plimsoll document. Zero is written as zero.
func (a Amounts) Total() v1alpha1.Resources {
	return v1alpha1.Resources{CPU: CPU.Quantity(a[CPU]), Memory: Memory.Quantity(a[Memory])}
}

// Declared converts requests or limits for a Plimsoll document. Zero means not set, so it is left out.
func (a Amounts) Declared() v1alpha1.Resources {
	declared := a.Total()
	if a[CPU] == 0 {
		declared.CPU = nil
	}
	if a[Memory] == 0 {
		declared.Memory = nil
	}
	return declared
}

// List returns the amounts that are not zero as a resource list.
func (a Amounts) List() corev1.ResourceList {
	list := corev1.ResourceList{}
	for r := range Resources {
		if a[r] != 0 {
			list[r.Name()] = *r.Quantity(a[r])
		}
	}
	return list
}

// Over returns a / whole for each resource. A ratio is absent where whole is zero.
func (a Amounts) Over(whole Amounts) v1alpha1.Ratios {
	return v1alpha1.Ratios{
		CPU:    Ratio(float64(a[CPU]), float64(whole[CPU])),
		Memory: Ratio(float64(a[Memory]), float64(whole[Memory])),
	}
}

// Ratio returns part / whole to six decimals, or nil, for unknown, if whole is zero.
func Ratio(part, whole float64) *float64 {
	if whole == 0 {
		return nil
	}
	return new(math.Round(part/whole*1e6) / 1e6)
}

// Size is a container's requests and limits. Zero means not set.
type Size struct {
	Requests, Limits Amounts
}

// SizeOf picks CPU and memory out of a container's resources.
func SizeOf(resources *corev1.ResourceRequirements) Size {
	return Size{Requests: AmountsOf(resources.Requests), Limits: AmountsOf(resources.Limits)}
}

// Max returns the larger of two sizes in each value. Both must have the same values set.
func (s Size) Max(other Size) Size {
	return Size{Requests: s.Requests.Max(other.Requests), Limits: s.Limits.Max(other.Limits)}
}

// Declared converts the size for a Plimsoll document, leaving out the values that are not set.
func (s Size) Declared() v1alpha1.Size {
	return v1alpha1.Size{Requests: s.Requests.Declared(), Limits: s.Limits.Declared()}
}

// String returns the size for people to read.
func (s Size) String() string {
	format := func(a Amounts) string {
		var controllers []string
		for r := range Resources {
			if a[r] > 0 {
				controllers = append(controllers, fmt.Sprintf("%s %s", r.Quantity(a[r]), r))
			}
		}
		return cmp.Or(strings.Join(controllers, " and "), "none")
	}
	return "requests of " + format(s.Requests) + ", with limits of " + format(s.Limits)
}

// otherResources returns the non-zero amounts of every resource but CPU, memory and pods.
func otherResources(list corev1.ResourceList) map[corev1.ResourceName]int64 {
	var amounts map[corev1.ResourceName]int64
	for name, q := range list {
		if name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourcePods || q.IsZero() {
			continue
		}
		if amounts == nil {
			amounts = map[corev1.ResourceName]int64{}
		}
		amounts[name] = q.Value()
	}
	return amounts
}
