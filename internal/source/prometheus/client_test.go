package prometheus

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const secret = "sesame"

// waysToSendASecret returns options that each send the secret in another way.
func waysToSendASecret(t *testing.T) map[string]Options {
	t.Helper()
	file := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(file, []byte(secret+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return map[string]Options{
		"token":    {TokenFile: file},
		"password": {Username: "me", PasswordFile: file},
		"header":   {Headers: []string{"Authorization: Bearer " + secret}},
	}
}

// queryError returns the error of one query to a server with the given handler.
func queryError(t *testing.T, options Options, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	defer server.Close()
	client, err := New(server.URL, options)
	if err != nil {
		t.Fatal(err)
	}
	_, err = client.Firing(t.Context(), "up", time.Now())
	return fmt.Sprint(err)
}

func TestARedirectIsNotFollowed(t *testing.T) {
	for name, options := range waysToSendASecret(t) {
		got := queryError(t, options, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/login" {
				t.Errorf("%s: the redirect was followed", name)
				return
			}
			http.Redirect(w, r, "/login", http.StatusFound)
		})
		if !strings.Contains(got, "302") {
			t.Errorf("%s: got %s, want the status 302", name, got)
		}
	}
}

func TestSecretsThatTheStoreRepeatsAreRedacted(t *testing.T) {
	for name, options := range waysToSendASecret(t) {
		got := queryError(t, options, func(w http.ResponseWriter, r *http.Request) {
			_, sent, _ := strings.Cut(r.Header.Get("Authorization"), " ")
			w.WriteHeader(http.StatusUnprocessableEntity)
			if err := json.NewEncoder(w).Encode(map[string]string{"status": "error", "error": "got " + sent + " for " + secret}); err != nil {
				t.Error(err)
			}
		})
		if !strings.HasSuffix(got, "got *** for ***") {
			t.Errorf("%s: got %s, want both secrets redacted", name, got)
		}
	}
}

func TestAnswersMayBeCompressed(t *testing.T) {
	queryError(t, Options{}, func(_ http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Accept-Encoding"); got != "gzip" {
			t.Errorf("Accept-Encoding is %q, want gzip", got)
		}
	})
}
