package cgroup

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
)

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestDiscover(t *testing.T) {
	const v2, full, empty = "cpuset cpu io memory pids\n", "populated 1\nfrozen 0\n", "populated 0\nfrozen 0\n"
	for name, test := range map[string]struct {
		files map[string]string
		want  string
	}{
		"systemd": {
			map[string]string{"cgroup.controllers": v2, "kubepods.slice/cgroup.events": full},
			"systemd /kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-poda_b.slice /kubepods.slice/kubepods-poda_b.slice",
		},
		"cgroupfs, after a change of driver": {
			map[string]string{"cgroup.controllers": v2, "kubepods/cgroup.events": full, "a-kubepods.slice/cgroup.events": empty},
			"cgroupfs /kubepods/besteffort/poda-b /kubepods/poda-b",
		},
		"a cgroupRoot": {
			map[string]string{"cgroup.controllers": v2, "k.slice/k-kubepods.slice/cgroup.events": full},
			"systemd /k.slice/k-kubepods.slice/k-kubepods-besteffort.slice/k-kubepods-besteffort-poda_b.slice " +
				"/k.slice/k-kubepods.slice/k-kubepods-poda_b.slice",
		},
		"v1": {
			map[string]string{"memory/kubepods/tasks": "", "unified/cgroup.controllers": ""},
			"this node uses cgroup v1, and colocation needs cgroup v2",
		},
		"nothing":              {nil, "no cgroup v2 is mounted"},
		"no memory controller": {map[string]string{"cgroup.controllers": "cpuset cpu"}, "lacks the memory controller"},
		"a container's own":    {map[string]string{"cgroup.controllers": v2}, "mount the node's own /sys/fs/cgroup"},
	} {
		root := folder(t, test.files)
		var got string
		if tree, err := Discover(root); err != nil {
			got = err.Error()
		} else {
			got = strings.ReplaceAll(tree.Driver+" "+
				string(tree.Pod(corev1.PodQOSBestEffort, "a-b")+" "+tree.Pod(corev1.PodQOSGuaranteed, "a-/b")), root, "")
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestMemoryIsTheWorkingSet(t *testing.T) {
	m := NewMeter(Group(folder(t, map[string]string{
		"memory.current": "1000\n", "memory.stat": "anon 100\nfile 900\ninactive_file 700\nactive_file 200\n",
		"meminfo": "MemTotal:  100 kB\nMemFree:  10 kB\nActive(file): 5 kB\nInactive(file):   50 kB\nSReclaimable: 10 kB\nHugetlb: 4 kB\n",
	})))
	defer m.Close()
	if used, cache, err := m.Memory(); used != 300 || cache != 900 || err != nil {
		t.Errorf("a group uses %d with %d of cache (%v)", used, cache, err)
	}
	if used, err := m.MachineMemory(); used != 26*1024 || err != nil {
		t.Errorf("the machine uses %d (%v)", used, err)
	}
}

func TestWhatCannotBeReadIsNeverZero(t *testing.T) {
	for _, text := range []string{
		"",
		"usage_usec",
		"usage_usec \n",
		"usage_usec -1\n",
		"usage_usec 1e3\n",
		"my_usage_usec 5\n",
		"usage_usec 99999999999999999999\n",
	} {
		m := NewMeter(Group(folder(t, map[string]string{"cpu.stat": text})))
		if got, err := m.CPU(); err == nil || Gone(err) || !strings.Contains(err.Error(), "cpu.stat") {
			t.Errorf("%q reads as %s (%v)", text, got, err)
		}
		m.Close()
	}
	if _, err := NewMeter(Group(t.TempDir())).CPU(); !Gone(err) {
		t.Errorf("a missing file gives %v", err)
	}
}

func FuzzField(f *testing.F) {
	f.Add("some avg10=0.00 avg60=0.00 total=12\nfull total=3\n", "total")
	f.Add("max\n", "")
	f.Fuzz(func(t *testing.T, text, key string) {
		if value, err := field([]byte(text), key); err == nil && (value < 0 || !strings.Contains(text, strconv.FormatInt(value, 10))) {
			t.Errorf("%q of %q is %d", key, text, value)
		}
	})
}

// sleeper returns a process of our own, and a group that lists it, from a kernel that has no cgroup.kill.
func sleeper(t *testing.T) (*exec.Cmd, Group) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sleep", "infinity")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	pid := strconv.Itoa(cmd.Process.Pid)
	return cmd, Group(folder(t, map[string]string{
		"cgroup.threads":     "",
		"cgroup.procs":       "",
		"app/cgroup.threads": pid,
		"app/cgroup.procs":   pid,
	}))
}

func TestYieldAndKillReachEveryContainer(t *testing.T) {
	cmd, g := sleeper(t)
	if err := g.Yield(); err != nil {
		t.Error(err)
	}
	if attributes, err := unix.SchedGetAttr(cmd.Process.Pid, 0); err != nil || attributes.Policy != unix.SCHED_IDLE ||
		attributes.Runtime < uint64(idleSlice(Release())) {
		t.Errorf("the process has %+v (%v)", attributes, err)
	}
	if err := g.Kill(); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err == nil || err.Error() != "signal: killed" {
		t.Errorf("the process ends with %v", err)
	}
}

func TestLongSlicesAreOnlyForKernelsThatCutThemShort(t *testing.T) {
	for release, long := range map[string]bool{
		"5.15.0-1051-azure":   false,
		"6.12.48+deb13-amd64": false,
		"6.18.2":              true,
		"7.0.0-rc1":           true,
		"":                    false,
	} {
		if got := idleSlice(release); (got > 0) != long {
			t.Errorf("Linux %s gets %s", release, got)
		}
	}
}

func TestHiddenProcessesAreAnError(t *testing.T) {
	if err := Group(folder(t, map[string]string{"cgroup.threads": "0\n0\n"})).Yield(); err == nil || !strings.Contains(err.Error(), "hostPID") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAContainersCpusetShowsPinning(t *testing.T) {
	root := folder(t, map[string]string{
		"shared/a/cpuset.cpus": "\n",
		"shared/b/cpu.stat":    "",
		"pinned/a/cpuset.cpus": "\n",
		"pinned/b/cpuset.cpus": "0,2-3\n",
	})
	for pod, want := range map[string]bool{"shared": false, "pinned": true, "gone": false} {
		if Group(root+"/"+pod).HasCpuset() != want {
			t.Errorf("%s has a cpuset: %t", pod, !want)
		}
	}
}
