package lab

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// imagesVariable is set inside the network namespace, and names the folder of what was built for the guest.
const imagesVariable = "PLIMSOLL_LAB_IMAGES"

// InOwnNetwork is a TestMain for tests that use StartCluster. It builds the
// images, and runs the tests again in a network namespace that has only
// loopback and the guest's tap device, so that nothing can leave it. Where that
// cannot be done the tests are skipped, or with CI=true fail. -short skips them too.
func InOwnNetwork(m *testing.M) (code int) {
	flag.Parse()
	if testing.Short() {
		return 0
	}
	fail := func(err error) int {
		fmt.Println(err)
		return 1
	}
	if os.Getenv(imagesVariable) != "" {
		if err := setUpNetwork(); err != nil {
			return fail(err)
		}
		return m.Run()
	}
	if err := CanBoot(); err != nil {
		if os.Getenv("CI") == "true" {
			return fail(err)
		}
		fmt.Println("Skipping the real node's tests:", err)
		return 0
	}
	if err := runInNewNetwork(); err != nil {
		return fail(err)
	}
	return 0
}

// CanBoot returns what this machine lacks to run the real node, or nil.
func CanBoot() error {
	_, err := nodeFiles()
	for _, program := range []string{Etcd, APIServer, Scheduler, ControllerManager, Kubelet, Helm, QEMU} {
		_, missing := Find(program)
		err = errors.Join(err, missing)
	}
	return errors.Join(err, CanIsolate())
}

// runInNewNetwork builds the guest's images, and runs this test program again in a network namespace of its own.
func runInNewNetwork() (err error) {
	images, err := os.MkdirTemp("", "plimsoll-images-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(images)) }()
	for _, args := range [][]string{
		{"run", "./hack/image", "-out", filepath.Join(images, "plimsoll.tar")},
		{"run", "./hack/image", "-out", filepath.Join(images, "workload.tar"), "-program", "./test/lab/workload", "-tag", WorkloadImage},
		{"build", "-o", filepath.Join(images, "workload"), "./test/lab/workload"},
	} {
		build := exec.Command("go", args...)
		build.Dir = Root()
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("go %v: %w\n%s", args, err, output)
		}
	}
	return runAgainInNewNetwork(imagesVariable + "=" + images)
}

// runAgainInNewNetwork runs this test program in a network namespace of its own, with one more environment variable.
func runAgainInNewNetwork(variable string) error {
	tests := exec.Command(os.Args[0], os.Args[1:]...)
	tests.Env = append(os.Environ(), variable)
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.SysProcAttr = inNewNetwork()
	return tests.Run()
}

// loopbackVariable is set inside the network namespace of InLoopbackNetwork.
const loopbackVariable = "PLIMSOLL_LAB_LOOPBACK"

// InLoopbackNetwork is a TestMain for tests that use StartKarpenter. It runs them again in a network namespace that has only
// loopback. Where that cannot be done the tests are skipped, or with CI=true fail.
func InLoopbackNetwork(m *testing.M) (code int) {
	err := CanIsolate()
	switch {
	case err != nil && os.Getenv("CI") != "true":
		fmt.Println("Skipping the tests with Karpenter:", err)
		return 0
	case err != nil:
	case os.Getenv(loopbackVariable) == "":
		err = runAgainInNewNetwork(loopbackVariable + "=true")
	default:
		err = changeNetwork("link set lo up")
		if err == nil {
			return m.Run()
		}
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	return 0
}

// CanIsolate returns what this machine lacks to make a network namespace, or nil.
func CanIsolate() error {
	_, err := Find("ip")
	if os.Geteuid() != 0 {
		err = errors.Join(err, errors.New("a network namespace takes root"))
	}
	return err
}

// checkOwnNetwork returns an error unless this process is in another network namespace than the one that started it.
func checkOwnNetwork() error {
	ours, err := os.Readlink("/proc/self/ns/net")
	parents, parentErr := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", os.Getppid()))
	if err != nil || parentErr != nil || ours == parents {
		return errors.Join(err, parentErr, errors.New("this is not the lab's own network namespace"))
	}
	return nil
}

// setUpNetwork gives the new namespace its loopback, the tap device to the guest, and a route to the guest's pods.
func setUpNetwork() error {
	return changeNetwork(
		"link set lo up", "address add "+serviceIP+"/32 dev lo",
		"tuntap add dev "+tap+" mode tap", "address add "+gatewayIP+"/24 dev "+tap, "link set "+tap+" up",
		"route add "+podNetwork+" via "+nodeIP,
	)
}

// changeNetwork runs commands of the program ip. An environment variable alone must never be enough to change the machine's own network.
func changeNetwork(commands ...string) error {
	if err := checkOwnNetwork(); err != nil {
		return err
	}
	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := ip.CombinedOutput(); err != nil {
		return fmt.Errorf("making the lab's network: %w: %s", err, output)
	}
	return nil
}
