package cluster_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"plimsoll.dev/plimsoll/internal/engine/cluster"
	fx "plimsoll.dev/plimsoll/internal/fixture"
)

// settingsOf returns the settings of a pod's first container, and checks that a snapshot would keep them.
func settingsOf(t *testing.T, spec corev1.PodSpec) cluster.Settings {
	t.Helper()
	b := fx.New()
	b.Deploy("web", spec, "n1")
	read := cluster.Build(&b.Objects).Pods[0].Shape.Containers[0].Settings
	stored := cluster.Build(cluster.Trim(cluster.Trim(&b.Objects))).Pods[0].Shape.Containers[0].Settings
	if fmt.Sprint(read) != fmt.Sprint(stored) {
		t.Errorf("the settings are %+v, and %+v once the pod is trimmed", read, stored)
	}
	return read
}

func describeMemory(settings cluster.Settings) string {
	var amounts []string
	for _, setting := range settings.Memory {
		switch {
		case setting.Bytes > 0:
			amounts = append(amounts, resource.NewQuantity(setting.Bytes, resource.BinarySI).String())
		case setting.Fraction > 0:
			amounts = append(amounts, fmt.Sprintf("%.0f%%", 100*setting.Fraction))
		default:
			amounts = append(amounts, "unknown")
		}
	}
	return strings.Join(amounts, " ")
}

func TestMemorySettings(t *testing.T) {
	for _, tt := range []struct{ image, env, args, want string }{
		{env: "GOMEMLIMIT=3GiB", want: "3Gi"},
		{env: "GOMEMLIMIT=1073741824", want: "1Gi"},
		{env: "GOMEMLIMIT=off"},
		{env: "MEMORY=3G", want: "3Gi"},
		{env: "SPARK_WORKER_MEMORY=512m", want: "512Mi"},
		{env: "IN_MEMORY=1"},
		{args: "varnishd -s malloc,3G", want: "3Gi"},
		{args: "java -Dio.netty.maxDirectMemory=2147483648", want: "2Gi"},
		{env: "GOMEMLIMIT=$(LIMIT)", want: "unknown"},
		{args: "sh -c GOMEMLIMIT=900MiB exec /server", want: "900Mi"},
		{env: "NODE_OPTIONS=--enable-source-maps --max-old-space-size=3072", want: "3Gi"},
		{env: "NODE_OPTIONS=--max-old-space-size=512", args: "node --max_old_space_size 2048 a.js", want: "2Gi"},
		{args: "node --max-old-space-size=1024 --max-semi-space-size=64 a.js", want: "1Gi 192Mi"},
		{env: "NODE_OPTIONS=--max-old-space-size-percentage=60", want: "60%"},
		{env: "DOTNET_GCHeapHardLimit=0xC0000000", want: "3Gi"},
		{env: "COMPlus_GCHeapHardLimit=40000000", want: "1Gi"},
		{env: "DOTNET_GCHeapHardLimitPercent=0x32", want: "50%"},
		{args: "dotnet Shop.dll", want: "75%"},
		{env: "JAVA_TOOL_OPTIONS=-XX:MaxDirectMemorySize=2g -XX:MaxMetaspaceSize=256m", want: "2Gi 256Mi"},
		{image: "redis:7", args: "--maxmemory 3gb --maxmemory-policy allkeys-lru", want: "3Gi"},
		{image: "redis:7", args: "--maxmemory-policy allkeys-lru"},
		{image: "valkey/valkey:8", args: "/etc/valkey/valkey.conf", want: "unknown"},
		{image: "memcached:1.6", args: "memcached -m 2048", want: "2Gi"},
		{image: "memcached:1.6", args: "--memory-limit=512", want: "512Mi"},
		{image: "memcached:1.6", want: "64Mi"},
		{args: "python -m 2048"},
		{image: "postgres:17", args: "-c shared_buffers=4GB", want: "4Gi"},
		{image: "postgres:17", args: "-c shared_buffers=131072", want: "1Gi"},
		{image: "postgres:17", want: "unknown"},
		{image: "postgres-exporter:1"},
		{image: "mysql:8", args: "--innodb-buffer-pool-size=6G", want: "6Gi"},
		{image: "mongo:8", args: "--wiredTigerCacheSizeGB 1.5", want: "1536Mi"},
	} {
		t.Run(strings.Join([]string{tt.image, tt.env, tt.args}, " "), func(t *testing.T) {
			spec := fx.Spec("1/8Gi", "1/8Gi")
			c := &spec.Containers[0]
			c.Image, c.Args = tt.image, strings.Fields(tt.args)
			if name, value, set := strings.Cut(tt.env, "="); set {
				c.Env = []corev1.EnvVar{{Name: name, Value: value}}
			}
			if got := describeMemory(settingsOf(t, spec)); got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestSettingsFromOtherObjectsAreUnknown(t *testing.T) {
	reference := &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{Key: "value"}}
	for name, want := range map[string]string{"GOMEMLIMIT": "unknown", "NODE_OPTIONS": "unknown", "PASSWORD": ""} {
		spec := fx.Spec("1/8Gi", "1/8Gi")
		spec.Containers[0].Env = []corev1.EnvVar{{Name: name, ValueFrom: reference}}
		if got := describeMemory(settingsOf(t, spec)); got != want {
			t.Errorf("%s from a ConfigMap gives %q, want %q", name, got, want)
		}
	}
}

func TestMemoryBackedVolumeCountsForTheContainerThatMountsIt(t *testing.T) {
	for _, tt := range []struct {
		mounter int
		limit   *resource.Quantity
		want    string
	}{
		{0, new(resource.MustParse("2Gi")), "2Gi"},
		{0, nil, "unknown"},
		{1, new(resource.MustParse("2Gi")), ""},
	} {
		spec := fx.Spec("1/8Gi", "1/8Gi")
		spec.Containers = append(spec.Containers, fx.Container("side", "-/-", "-/-"))
		spec.Volumes = []corev1.Volume{{Name: "shm"}}
		spec.Volumes[0].EmptyDir = &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory, SizeLimit: tt.limit}
		spec.Containers[tt.mounter].VolumeMounts = []corev1.VolumeMount{{Name: "shm"}}
		if got := describeMemory(settingsOf(t, spec)); got != tt.want {
			t.Errorf("%+v: got %q", tt, got)
		}
	}
}

func TestExposedSizes(t *testing.T) {
	variable := func(name, container, field string) corev1.EnvVar {
		ref := &corev1.ResourceFieldSelector{ContainerName: container, Resource: field}
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: ref}}
	}
	spec := fx.Spec("1/8Gi", "1/8Gi")
	spec.Containers = append(spec.Containers, fx.Container("side", "-/-", "-/-"))
	spec.Containers[0].Env = []corev1.EnvVar{variable("GOMAXPROCS", "", "limits.cpu")}
	spec.Containers[1].Env = []corev1.EnvVar{variable("OWN", "", "requests.cpu"), variable("APP_MEMORY", "app", "limits.memory")}
	spec.Volumes = []corev1.Volume{{Name: "info"}}
	spec.Volumes[0].DownwardAPI = &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{
		{Path: "request", ResourceFieldRef: &corev1.ResourceFieldSelector{ContainerName: "app", Resource: "requests.memory"}},
	}}
	want := []cluster.ExposedSize{
		{Field: "limits.cpu", As: "GOMAXPROCS"}, {Field: "limits.memory", As: "APP_MEMORY"}, {Field: "requests.memory", As: "the file request"},
	}
	if got := settingsOf(t, spec).Exposed; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTimeToStart(t *testing.T) {
	for _, tt := range []struct {
		startup, liveness *corev1.Probe
		want              time.Duration
	}{
		{nil, nil, 0},
		{nil, &corev1.Probe{InitialDelaySeconds: 15}, 35 * time.Second},
		{&corev1.Probe{PeriodSeconds: 5, FailureThreshold: 31}, &corev1.Probe{}, 150 * time.Second},
	} {
		spec := fx.Spec("1/8Gi", "1/8Gi")
		spec.Containers[0].StartupProbe, spec.Containers[0].LivenessProbe = tt.startup, tt.liveness
		if settings := settingsOf(t, spec); settings.Startup() != tt.want {
			t.Errorf("%+v: got %s", tt, settings.Startup())
		}
	}
}

func TestHeapsThatLaunchersSet(t *testing.T) {
	for _, tt := range []struct {
		image, args string
		env         []string
		want        cluster.Heap
	}{
		{args: "bin/server -J-Xmx3g", want: cluster.Heap{Bytes: 3 * cluster.GiB}},
		{args: "java @/etc/app/jvm.options -jar app.jar"},
		{image: "neo4j", env: []string{"NEO4J_server_memory_heap_max__size=3G"}},
		{env: []string{"SONAR_WEB_JAVAOPTS=-Xmx1g", "SONAR_CE_JAVAOPTS=-Xmx2g"}, want: cluster.Heap{Bytes: 3 * cluster.GiB}},
		{env: []string{"JAVA_OPTS=-Xmx1g", "JAVA_TOOL_OPTIONS=-Xmx2g"}, want: cluster.Heap{Bytes: 2 * cluster.GiB}},
	} {
		b := fx.New()
		spec := fx.Spec("1/6Gi", "1/6Gi")
		c := &spec.Containers[0]
		c.Image, c.Args = tt.image, strings.Fields(tt.args)
		for _, variable := range tt.env {
			name, value, _ := strings.Cut(variable, "=")
			c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: value})
		}
		b.Deploy("web", spec, "n1")
		if got := cluster.Build(&b.Objects).Pods[0].Shape.Containers[0].Heap; got == nil || *got != tt.want {
			t.Errorf("%+v gives %+v", tt, got)
		}
	}
}
