package cluster

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Heap is how a JVM bounds its heap. At most one field is set, and none if the
// bound may come from somewhere that cannot be read.
type Heap struct {
	// Bytes is a fixed bound, as from -Xmx.
	Bytes int64
	// Fraction is the bound as a share of the container's memory limit, from 0 to 1.
	Fraction float64
}

// defaultHeapFraction is HotSpot's default MaxRAMPercentage, as a fraction.
const defaultHeapFraction = 0.25

var (
	fixedHeap   = regexp.MustCompile(`(?:-Xmx|-XX:MaxHeapSize=)(\d{1,13})([kKmMgGtT]?)\b`)
	heapPercent = regexp.MustCompile(`-XX:(?:Max|Initial)RAMPercentage=(\d+(?:\.\d+)?)`)
	heapDivisor = regexp.MustCompile(`-XX:MaxRAMFraction=([1-9]\d*)`)
	jvmFlag     = regexp.MustCompile(`(^|[\s"'=]|-J)-(Xm[sx]|XX:)|(^|[\s/])java\s+[-@]`)
	// optionsFile matches the ways to give a JVM a file of options.
	optionsFile = regexp.MustCompile(`(^|\s)@\S|-XX:(VMOptionsFile|Flags)=`)
	// processVariable matches the options of one of several JVMs, such as SONAR_WEB_JAVAOPTS.
	processVariable = regexp.MustCompile(`^[A-Z0-9]+_[A-Z0-9]+_(JAVA|JVM)_?OPTS$`)
	jvmVariable     = regexp.MustCompile(`(^|_)(JAVA|JVM|JDK|CATALINA)_?(\w*_)?(OPTS|OPTIONS|ARGS|FLAGS)` +
		`|_HEAP_OPTS$|^(MAX_HEAP_SIZE|SPRING_PROFILES_ACTIVE)$`)
	jvmImageName = regexp.MustCompile(`(^|[-_])(java\d*|jdk\d*|jre\d*|openjdk|temurin|amazoncorretto|` +
		`tomcat|jetty|wildfly|spring|springboot)($|[-_])` +
		`|^(cp-)?(kafka|zookeeper|cassandra|elasticsearch|opensearch|logstash|solr|keycloak|jenkins|flink|spark|trino|neo4j)$`)
)

// ImageName returns an image's last path element without its tag or digest.
func ImageName(image string) string {
	image, _, _ = strings.Cut(image, "@")
	image, _, _ = strings.Cut(path.Base(image), ":")
	return image
}

// heapOf returns the container's heap settings, or nil if it shows no sign of a JVM.
func heapOf(c *corev1.Container) *Heap {
	isJVM := jvmImageName.MatchString(ImageName(c.Image)) || (len(c.Command) > 0 && path.Base(c.Command[0]) == "java")
	mayBeSetElsewhere := len(c.EnvFrom) > 0
	var texts []string
	var summedHeaps int64
	for _, v := range c.Env {
		if jvmVariable.MatchString(v.Name) {
			isJVM = true
			mayBeSetElsewhere = mayBeSetElsewhere || v.ValueFrom != nil
		}
		name := strings.ToUpper(v.Name)
		if strings.Contains(name, "HEAP") || strings.Contains(name, "XMX") { // A start-up script may read such a variable.
			mayBeSetElsewhere = true
		}
		if processVariable.MatchString(v.Name) {
			summedHeaps += largestFixedHeap(v.Value)
		}
		if v.Name != storedSettingsVariable {
			texts = append(texts, v.Value)
		}
	}
	options := strings.Join(slices.Concat(texts, c.Command, c.Args), " ")
	if !isJVM && !jvmFlag.MatchString(options) {
		return nil
	}

	// Which of several settings wins depends on the start-up script, so the largest counts.
	heap := Heap{Bytes: max(largestFixedHeap(options), min(summedHeaps, largestSetting))}
	if heap.Bytes > 0 {
		return &heap
	}
	for _, match := range heapPercent.FindAllStringSubmatch(options, -1) {
		percent, _ := strconv.ParseFloat(match[1], 64)
		heap.Fraction = max(heap.Fraction, min(1, percent/100))
	}
	for _, match := range heapDivisor.FindAllStringSubmatch(options, -1) {
		divisor, _ := strconv.ParseFloat(match[1], 64)
		heap.Fraction = max(heap.Fraction, 1/divisor)
	}
	// An -Xmx that did not parse has its value in a variable, and an initial heap lifts the default bound.
	if strings.Contains(options, "-Xmx") || strings.Contains(options, "-Xms") || strings.Contains(options, "-XX:InitialHeapSize") {
		return &Heap{}
	}
	if heap.Fraction == 0 && !mayBeSetElsewhere && !optionsFile.MatchString(options) {
		heap.Fraction = defaultHeapFraction
	}
	return &heap
}

// largestFixedHeap returns the largest bound in bytes that the options give, or 0.
func largestFixedHeap(options string) (bytes int64) {
	for _, match := range fixedHeap.FindAllStringSubmatch(options, -1) {
		bytes = max(bytes, sizeIn(1)(match[1]+match[2]).Bytes)
	}
	return bytes
}
