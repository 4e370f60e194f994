package demo

import (
	"fmt"
	"math"

	"plimsoll.dev/plimsoll/api/v1alpha1"
	"plimsoll.dev/plimsoll/internal/engine/cluster"
)

// InstanceTypes returns a made-up catalog. It has the demo cluster's own type, standard-32.
func InstanceTypes() (types []v1alpha1.InstanceType) {
	const coreHour, gibHour, armShare, spotShare = 0.031611, 0.004237, 0.8, 0.4
	for _, t := range []struct {
		family, arch string
		cores, gib   int64
	}{
		{"arm", "arm64", 24, 128},
		{"highcpu", "amd64", 32, 64},
		{"highmem", "amd64", 24, 128},
		{"standard", "amd64", 32, 128},
	} {
		price := float64(t.cores)*coreHour + float64(t.gib)*gibHour
		if t.arch == "arm64" {
			price *= armShare
		}
		types = append(types, v1alpha1.InstanceType{
			Name: fmt.Sprintf("%s-%d", t.family, t.cores), Arch: t.arch, Pods: 110,
			CPU: *cluster.CPU.Quantity(t.cores * cluster.Core), Memory: *cluster.Memory.Quantity(t.gib * cluster.GiB),
			PricePerHour: math.Round(1e6*price) / 1e6, SpotPricePerHour: math.Round(1e6*spotShare*price) / 1e6,
		})
	}
	return types
}
