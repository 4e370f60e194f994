package autosizer

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

func TestAFullShardKeepsTheLatestPeriodsOfEveryContainer(t *testing.T) {
	const containers = 1000
	u := &usageReader{Options: Options{Step: 5 * time.Minute}, summaries: usage.NewSummaries(5*time.Minute, time.Hour)}
	random := rand.New(rand.NewPCG(1, 2))
	amounts := func() [2]float32 { return [2]float32{1e3 * random.Float32(), 1e9 * random.Float32()} }
	key := usage.ContainerKey{Namespace: "shop", Kind: "Deployment", Workload: "web"}
	for i := range containers {
		summary := &usage.Summary{}
		for hour := range int64(usage.SummaryPeriods) {
			summary.Periods = append(summary.Periods, usage.Period{Start: 3600 * hour, Steps: [2]int32{12, 12}, Mean: amounts(), Peak: amounts()})
		}
		key.Container = fmt.Sprint(i)
		u.summaries.ByContainer[key] = summary
	}

	packed, err := u.encodeShard(shardOf(key))
	if err != nil || len(packed) > mostShardBytes {
		t.Fatalf("the shard has %d bytes: %v", len(packed), err)
	}
	saved, err := decodeShard(packed)
	if err != nil || len(saved.Containers) != containers {
		t.Fatalf("the shard has %d containers: %v", len(saved.Containers), err)
	}
	for _, c := range saved.Containers {
		if kept := len(c.Periods); kept < 24 || kept == usage.SummaryPeriods || c.Periods[kept-1].Start != 3600*(usage.SummaryPeriods-1) {
			t.Fatalf("container %s keeps %d periods, up to %+v", c.Container, kept, c.Periods[kept-1])
		}
	}
	if _, err := decodeShard(packed[:len(packed)/2]); err == nil {
		t.Error("half of a shard is read without an error")
	}
}
