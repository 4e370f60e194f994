package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"plimsoll.dev/plimsoll/test/lab"
)

// sh runs a script in a folder, with kubectl and Helm on its PATH and no cluster.
// It requires each of the parts in the script's output, and returns that output.
func sh(t *testing.T, dir, script string, parts ...string) string {
	t.Helper()
	kubectl, _ := lab.Find(lab.Kubectl) // ForTest has found both, or skipped the test.
	helm, _ := lab.Find(lab.Helm)
	path := strings.Join([]string{os.Getenv("PATH"), filepath.Dir(kubectl), filepath.Dir(helm)}, ":")
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "PATH="+path, "KUBECONFIG="+filepath.Join(dir, "none"), "CGO_ENABLED=0")
	output, err := cmd.CombinedOutput()
	if err == nil {
		err = lab.Lacks(string(output), parts...)
	}
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func TestARelease(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it runs the program that is in the image")
	}
	const version = "v1.2.3-rc.1"
	dir := lab.ForTest(t, lab.Kubectl, lab.Helm).Dir
	system := "linux/" + runtime.GOARCH
	sh(t, lab.Root(), "go run ./hack/dist -version "+version+" -targets "+system+" -out "+dir)
	sh(t, dir, "sha256sum -c checksums.txt", "plimsoll.yaml: OK", "policy.schema.json: OK", "plimsoll-1.2.3-rc.1.tgz: OK")

	archive := "plimsoll_" + version + "_linux_" + runtime.GOARCH + ".tar.gz"
	sum, _, _ := strings.Cut(sh(t, dir, "sha256sum "+archive), " ")
	sh(t, dir, "cat plimsoll.yaml", "version: "+version, "uri: "+archive, "sha256: "+sum)
	sh(t, dir, "mkdir unpacked; cd unpacked; tar -xzf ../"+archive+"; ls docs deploy; ./plimsoll version", "install.md", "rbac.yaml",
		"plimsoll "+version+" "+system)
	sh(t, filepath.Join(dir, "unpacked"), `ln -s plimsoll kubectl-plimsoll; ln -s plimsoll kubectl_complete-plimsoll; PATH="$PWD:$PATH"
		kubectl plimsoll plan --demo --rehearse=false --out plan; ls plan; kubectl plimsoll plan --help
		kubectl __complete plimsoll plan --preset ''`,
		"Retire 28 of 40 nodes", "plan.html", "kubectl plimsoll plan [flags]", "balanced\n")
	sh(t, dir, "mkdir image; cd image; tar -xf ../plimsoll-image_*.tar; cat manifest.json; tar -xzf ./*.tar.gz; ./plimsoll version",
		`"plimsoll:`+version+`"`, "plimsoll "+version+" "+system)
	sh(t, dir, "helm template plimsoll plimsoll-1.2.3-rc.1.tgz --namespace plimsoll-system", `image: "plimsoll:`+version+`"`)
}
