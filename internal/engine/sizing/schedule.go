package sizing

import (
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// longestPeriod returns the longest wait between two runs of a CronJob's schedule, over the coming year.
func longestPeriod(spec string, now time.Time) (time.Duration, error) {
	schedule, err := parseSchedule(spec)
	if err != nil {
		return 0, err
	}
	var longest time.Duration
	run := schedule.Next(now)
	if run.IsZero() {
		return 0, fmt.Errorf("schedule %q never runs", spec)
	}
	// Runs that come within an hour of the last one are skipped, because waits that short never matter.
	for end := run.AddDate(1, 0, 0); run.Before(end); {
		from := run.Add(time.Hour - time.Second)
		next := schedule.Next(from)
		if next.IsZero() {
			break
		}
		longest = max(longest, next.Sub(run))
		run = next
	}
	return longest, nil
}

// parseSchedule drops a time zone prefix, which shifts runs but not the waits between them.
func parseSchedule(spec string) (cron.Schedule, error) {
	if fields := strings.Fields(spec); len(fields) > 0 && strings.Contains(fields[0], "TZ=") {
		spec = strings.Join(fields[1:], " ")
	}
	return cron.ParseStandard("TZ=UTC " + spec)
}

// StartTime returns text that is equal for CronJobs which start at the same time of day on the days that they run.
func StartTime(spec string) string {
	schedule, err := parseSchedule(spec)
	if err != nil {
		return spec
	}
	return schedule.Next(time.Unix(-1, 0).UTC()).Format(time.TimeOnly)
}
