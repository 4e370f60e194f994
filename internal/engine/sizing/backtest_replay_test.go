package sizing

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSortedLoadsAgainstSorting(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for size := range 300 {
		loads := make([]float32, size)
		for i := range loads {
			loads[i] = float32(random.IntN(4)) * float32(math.Exp(10*random.NormFloat64()))
		}
		want := slices.DeleteFunc(slices.Sorted(slices.Values(loads)), func(load float32) bool { return load == 0 })
		if got := sortedLoads(loads); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}
