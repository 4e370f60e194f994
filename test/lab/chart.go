package lab

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Namespace is where InstallChart puts the release.
const Namespace = "plimsoll-system"

// Root returns the folder of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Helm runs helm as an administrator, in the chart's namespace.
func (cp *ControlPlane) Helm(ctx context.Context, args ...string) error {
	_, err := cp.lab.Output(ctx, "", Helm, append(args, "--kubeconfig="+cp.Kubeconfig, "--namespace="+Namespace)...)
	return err
}

// Chart returns its folder.
func Chart() (string, error) {
	chart := filepath.Join(Root(), "charts", "plimsoll")
	// Looking at each file tells go test that a cached result depends on it.
	return chart, filepath.WalkDir(chart, func(path string, _ fs.DirEntry, _ error) error {
		_, err := os.Stat(path)
		return err
	})
}

// InstallChart installs or upgrades the chart, with any extra flags.
func (cp *ControlPlane) InstallChart(ctx context.Context, flags ...string) error {
	chart, err := Chart()
	if err != nil {
		return err
	}
	return cp.Helm(ctx, append([]string{"upgrade", "--install", "plimsoll", chart, "--create-namespace"}, flags...)...)
}

// TokenFor returns a token of one of the chart's service accounts, as a pod would get it if one is named.
func (cp *ControlPlane) TokenFor(ctx context.Context, account, pod string) (string, error) {
	request := &authenticationv1.TokenRequest{}
	if pod != "" {
		request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod}
	}
	request, err := cp.Client.CoreV1().ServiceAccounts(Namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	return request.Status.Token, err
}
