package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"plimsoll.dev/plimsoll/internal/cli"
)

// TestMain keeps the tests from the user's kubeconfig, cloud credentials and cache.
func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	home, err := os.MkdirTemp("", "plimsoll-home-")
	none := filepath.Join(home, "none")
	environment := map[string]string{
		"HOME": home, "XDG_CACHE_HOME": home, "KUBECONFIG": none, "AWS_CONFIG_FILE": none, "AWS_SHARED_CREDENTIALS_FILE": none,
		"KUBERNETES_SERVICE_HOST": "", "AWS_EC2_METADATA_DISABLED": "true",
	}
	if cache, err := os.UserCacheDir(); err == nil {
		environment["PATH"] = os.Getenv("PATH") + string(os.PathListSeparator) + filepath.Join(cache, "plimsoll", "lab", "bin")
	}
	for name, value := range environment {
		err = errors.Join(err, os.Setenv(name, value))
	}
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
	_ = os.RemoveAll(home) // It is in the temporary folder.
}

// plimsoll runs the command line, and requires an exit code.
func plimsoll(tb testing.TB, want int, args ...string) (stdout, stderr string) {
	tb.Helper()
	var out, errs bytes.Buffer
	if code := cli.Main(tb.Context(), append([]string{"plimsoll"}, args...), nil, &out, &errs); code != want {
		tb.Fatalf("plimsoll %v exits with %d, want %d\n%s%s", args, code, want, &out, &errs)
	}
	return out.String(), errs.String()
}

func document[T any](tb testing.TB, args ...string) *T {
	tb.Helper()
	stdout, _ := plimsoll(tb, 0, append(args, "-o", "json")...)
	var doc T
	check(tb, json.Unmarshal([]byte(stdout), &doc))
	return &doc
}

func contains(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	text = strings.Join(strings.Fields(text), " ")
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("%q is missing from: %s", part, text)
		}
	}
}

// interceptor sees a request before a real server does, and reports whether it has answered it.
type interceptor func(w http.ResponseWriter, r *http.Request) (answered bool)

// inFrontOf returns a proxy that has not been started. The transport may be nil.
func inFrontOf(tb testing.TB, target string, transport http.RoundTripper, intercept interceptor) *httptest.Server {
	tb.Helper()
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(target))(tb))
	proxy.Transport, proxy.ErrorHandler = transport, func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // Tests provoke failed handshakes.
	tb.Cleanup(server.Close)
	return server
}

func writeFile(tb testing.TB, name, content string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), name)
	check(tb, os.WriteFile(path, []byte(content), 0o600))
	return path
}
