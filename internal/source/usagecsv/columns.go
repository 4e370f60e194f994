package usagecsv

import (
	"slices"
	"strings"
	"unicode"
)

// column identifies a column of a usage CSV. A file's other columns are ignored.
type column int

const (
	timestamp column = iota
	namespace
	pod
	container
	cpuCores
	memoryBytes
	// The rest are optional.
	node
	ownerKind
	ownerName
	throttledRatio
	oomKills
	// date is a column of dates, for files whose timestamp column has only the time of day.
	date
	// name is kubectl top's NAME. It holds the container if the file has a column for the pod, and otherwise the pod.
	name
	columnCount

	// requiredColumns is the number of columns, from the first, that every file must have.
	requiredColumns = node
)

// names returns a column's own name, followed by its aliases.
func (c column) names() []string {
	return [...][]string{
		timestamp: {"timestamp", "time", "datetime", "ts"},
		namespace: {"namespace", "ns", "namespace_name"},
		pod:       {"pod", "pod_name"},
		container: {"container", "container_name"},
		cpuCores:  {"cpu_cores", "cpu", "cpu_usage", "cpu_used"},
		memoryBytes: {
			"memory_bytes", "memory", "mem", "memory_usage", "memory_used",
			"memory_usage_wss", "memory_working_set", "working_set", "container_memory_working_set",
		},
		node:           {"node", "node_name"},
		ownerKind:      {"owner_kind"},
		ownerName:      {"owner_name"},
		throttledRatio: {"throttled_ratio"},
		oomKills:       {"oom_kills"},
		date:           {"date"},
		name:           {"name"},
	}[c]
}

func (c column) String() string { return c.names()[0] }

// valueColumns lists the columns in the order of a row's values.
func valueColumns() [valueCount]column {
	return [...]column{cpuCores, memoryBytes, throttledRatio, oomKills}
}

// heading is what one field of a header says.
type heading struct {
	// column is columnCount if the field names no known column.
	column column
	// scale is the size of the column's unit, in cores or bytes.
	scale float64
	// alias is whether the field is not the column's own name.
	alias bool
}

// normalizeHeading lowers the case of a heading, and removes its spaces and punctuation.
func normalizeHeading(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, text)
}

// parseHeading reads a column's name, which may end in a unit, as in "Memory (MiB)".
func parseHeading(text string) heading {
	if strings.Contains(text, "%") { // "CPU %" is a share of something that the file does not give.
		return heading{column: columnCount}
	}
	text = normalizeHeading(text)
	for c := range columnCount {
		for i, known := range c.names() {
			unit, matches := strings.CutPrefix(text, normalizeHeading(known))
			if matches && unit == "" {
				return heading{c, 1, i > 0}
			}
			if scale := unitNamed(c, unit); matches && scale > 0 {
				return heading{c, scale, true}
			}
		}
	}
	return heading{column: columnCount}
}

// unitNamed returns the size, in cores or bytes, of a unit that is given in lower case. It returns 0 if the column has no such unit.
func unitNamed(c column, unit string) float64 {
	switch c {
	case timestamp:
		if slices.Contains([]string{"utc", "s", "ms"}, unit) { // parseTime infers the unit from the size of the number.
			return 1
		}
	case cpuCores:
		return map[string]float64{"core": 1, "cores": 1, "m": 1e-3, "mcores": 1e-3, "millicores": 1e-3, "nanocores": 1e-9}[unit]
	case memoryBytes:
		// People write KB, MB and GB for both powers of 1000 and powers of 1024. The larger reading never understates a peak.
		return map[string]float64{
			"b": 1, "bytes": 1, "ki": 1 << 10, "kib": 1 << 10, "kb": 1 << 10, "mi": 1 << 20, "mib": 1 << 20, "mb": 1 << 20,
			"gi": 1 << 30, "gib": 1 << 30, "gb": 1 << 30, "ti": 1 << 40, "tib": 1 << 40, "tb": 1 << 40,
		}[unit]
	default:
	}
	return 0
}
