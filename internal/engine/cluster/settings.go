package cluster

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Settings is what a container's spec tells its program about resources, apart from a JVM's Heap.
// A snapshot stores it in place of the environment and the arguments, so the JSON names must not change.
type Settings struct {
	// Memory lists the amounts that the program may use. They add up.
	Memory []MemorySetting `json:"memory,omitempty"`
	// Exposed lists the container's requests and limits that the Downward API gives to a program.
	Exposed []ExposedSize `json:"exposed,omitempty"`
	// StartupSeconds is how long the container has to start before a probe restarts it, or 0 if no probe does.
	StartupSeconds int64 `json:"startupSeconds,omitempty"`
	// Command is a checksum of the command and its arguments, or "" if there are none. It is kept short, so that
	// secrets in the arguments cannot be recovered from it.
	Command string `json:"command,omitempty"`
	// Unrecorded is set if the container comes from a snapshot that did not record its settings.
	Unrecorded bool `json:"-"`
}

// MemorySetting is one amount of memory that a program may use.
// If neither Bytes nor Fraction is set, the amount cannot be read.
type MemorySetting struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes,omitempty"`
	// Fraction is the share of the container's memory limit.
	Fraction float64 `json:"fraction,omitempty"`
	// Fills is whether the program normally grows until it uses the whole amount, as a cache does.
	Fills bool `json:"fills,omitempty"`
	// Volume is whether the amount is for the files of a memory-backed volume.
	Volume bool `json:"volume,omitempty"`
}

// ExposedSize is a request or a limit that a program reads through the Downward API.
type ExposedSize struct {
	// Field is the Downward API's name for it, such as limits.cpu.
	Field string `json:"field"`
	// As is the variable or the file that holds it.
	As string `json:"as"`
}

// ExposedAs returns the variable or file through which a program reads a value, or "". Key is requests or limits.
func (s *Settings) ExposedAs(key string, r Resource) string {
	for _, size := range s.Exposed {
		if size.Field == key+"."+string(r.Name()) {
			return size.As
		}
	}
	return ""
}

// Startup returns how long the container has to start, or 0 if no probe restarts it.
func (s *Settings) Startup() time.Duration { return time.Duration(s.StartupSeconds) * time.Second }

// allowsMoreThan reports whether any setting lets the program use more memory than the other's does.
func (s *Settings) allowsMoreThan(other *Settings) bool {
	return slices.ContainsFunc(s.Memory, func(own MemorySetting) bool {
		return !slices.ContainsFunc(other.Memory, func(theirs MemorySetting) bool {
			return theirs.Name == own.Name && theirs.Bytes >= own.Bytes && theirs.Fraction >= own.Fraction
		})
	})
}

// storedSettingsVariable is the only environment variable of a container in a snapshot. It holds the Settings as JSON.
const storedSettingsVariable = "PLIMSOLL_SETTINGS"

// settingsOf reads the settings of one of a pod's containers.
func settingsOf(spec *corev1.PodSpec, c *corev1.Container) Settings {
	if len(c.Env) == 1 && c.Env[0].Name == storedSettingsVariable {
		var stored Settings
		if err := json.Unmarshal([]byte(c.Env[0].Value), &stored); err != nil {
			return Settings{Unrecorded: true}
		}
		return stored
	}
	return Settings{
		Memory:         append(programMemory(c), volumeMemory(spec, c)...),
		Exposed:        exposedSizes(spec, c.Name),
		StartupSeconds: startupSeconds(c),
		Command:        commandChecksum(c),
	}
}

func commandChecksum(c *corev1.Container) string {
	if len(c.Command)+len(c.Args) == 0 {
		return ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", c.Command, c.Args))
	return fmt.Sprintf("%x", sum[:2])
}

// storedSettings returns the environment from which settingsOf reads the same settings.
func storedSettings(spec *corev1.PodSpec, c *corev1.Container) []corev1.EnvVar {
	text, _ := json.Marshal(settingsOf(spec, c)) // Settings has only plain fields, so this cannot fail.
	// A snapshot stores a JVM's heap as a made-up argument, such as -Xmx. Without the variable, that argument would be
	// read back as the container's own command line.
	if string(text) == "{}" && heapOf(c) == nil && !slices.ContainsFunc(spec.Volumes, isInMemory) {
		return nil
	}
	return []corev1.EnvVar{{Name: storedSettingsVariable, Value: string(text)}}
}

func isInMemory(v corev1.Volume) bool {
	return v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumMemory
}

// volumeMemory returns the memory-backed volumes whose files count against the container's limit. A volume that no
// container is seen to mount counts for every container.
func volumeMemory(spec *corev1.PodSpec, c *corev1.Container) (settings []MemorySetting) {
	for _, volume := range spec.Volumes {
		if !isInMemory(volume) {
			continue
		}
		mounts := func(c *corev1.Container) bool {
			return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name })
		}
		if !mounts(c) && slices.ContainsFunc(allContainers(spec), mounts) {
			continue
		}
		setting := MemorySetting{Name: "the size of memory-backed volume " + volume.Name, Volume: true}
		if limit := volume.EmptyDir.SizeLimit; limit != nil {
			setting.Bytes = int64(min(max(0, limit.AsApproximateFloat64()), largestSetting))
		}
		settings = append(settings, setting)
	}
	return settings
}

// exposedSizes finds the Downward API references to a container's requests and limits. They may be in another
// container of the pod.
func exposedSizes(spec *corev1.PodSpec, container string) (exposed []ExposedSize) {
	add := func(ref *corev1.ResourceFieldSelector, holder, as string) {
		if ref != nil && (ref.ContainerName == container || (ref.ContainerName == "" && holder == container)) {
			exposed = append(exposed, ExposedSize{Field: strings.ToLower(ref.Resource), As: as})
		}
	}
	for _, c := range allContainers(spec) {
		for _, variable := range c.Env {
			if variable.ValueFrom != nil {
				add(variable.ValueFrom.ResourceFieldRef, c.Name, variable.Name)
			}
		}
	}
	for _, volume := range spec.Volumes {
		for _, file := range downwardFiles(volume) {
			add(file.ResourceFieldRef, container, "the file "+file.Path)
		}
	}
	return exposed
}

func downwardFiles(volume corev1.Volume) (files []corev1.DownwardAPIVolumeFile) {
	if volume.DownwardAPI != nil {
		return volume.DownwardAPI.Items
	}
	if volume.Projected != nil {
		for _, source := range volume.Projected.Sources {
			if source.DownwardAPI != nil {
				files = append(files, source.DownwardAPI.Items...)
			}
		}
	}
	return files
}

// startupSeconds returns how long a container may take to start before a probe restarts it, or 0 if it has no such
// probe. The startup probe decides if there is one, because the liveness probe does not run until it has passed.
func startupSeconds(c *corev1.Container) int64 {
	const defaultPeriod, defaultFailures = 10, 3
	probe := cmp.Or(c.StartupProbe, c.LivenessProbe)
	if probe == nil {
		return 0
	}
	period := int64(cmp.Or(probe.PeriodSeconds, defaultPeriod))
	failures := int64(cmp.Or(probe.FailureThreshold, defaultFailures))
	const day = 24 * 3600
	return min(max(1, int64(probe.InitialDelaySeconds)+period*(failures-1)), day)
}
