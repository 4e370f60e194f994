// Package kube reads a live cluster through its API server. It only ever sends GET requests.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Flags are kubectl's connection flags.
type Flags struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	set        *pflag.FlagSet
}

// Register adds the flags. Help shows only the two that most people need.
func (f *Flags) Register(flags *pflag.FlagSet) {
	f.set = pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ContextOverrideFlags.Namespace = clientcmd.FlagInfo{} // ours narrows the output instead
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.CurrentContext.Description = "`NAME` of the kubeconfig context; kubectl's other connection flags work too"
	clientcmd.BindOverrideFlags(&f.overrides, f.set, names)
	f.set.VisitAll(func(flag *pflag.Flag) { flag.Hidden = flag.Name != clientcmd.FlagContext })
	f.set.StringVar(&f.kubeconfig, "kubeconfig", "", "`FILE` to use instead of $KUBECONFIG or ~/.kube/config")
	flags.AddFlagSet(f.set)
}

// Given returns the name of a flag that was set, or "".
func (f *Flags) Given() (name string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			name = flag.Name
		}
	})
	return name
}

// Client talks to one API server.
type Client struct {
	// Server is the API server's URL, without credentials.
	Server string
	// Version is the API server's.
	Version string

	rest *rest.RESTClient
	// pageSize is the most objects asked for at once.
	pageSize int
}

// Config loads the kubeconfig, or inside a pod its service account.
func (f *Flags) Config() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = f.kubeconfig, nil
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &f.overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster was given: there is no kubeconfig; pass --kubeconfig, pass -f with saved objects, or try --demo")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.QPS, config.Burst = 50, 100
	return config, nil
}

// Connect loads the configuration and checks that the API server answers.
func (f *Flags) Connect(ctx context.Context) (*Client, error) {
	config, err := f.Config()
	if err != nil {
		return nil, err
	}
	return Connect(ctx, config)
}

// Connect checks that the API server answers.
func Connect(ctx context.Context, given *rest.Config) (_ *Client, err error) {
	config, scheme := rest.CopyConfig(given), runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent, config.WarningHandler = cmp.Or(config.UserAgent, "plimsoll"), rest.NoWarnings{}
	config.Timeout = cmp.Or(config.Timeout, 3*time.Minute)
	c := &Client{pageSize: 500}
	if c.rest, err = rest.UnversionedRESTClientFor(config); err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	server := c.url("/")
	server.User = nil
	c.Server = strings.TrimSuffix(server.String(), "/")

	var info version.Info
	if err := c.getJSON(ctx, "/version", &info); err != nil && status(err) != http.StatusForbidden {
		return nil, fmt.Errorf("connecting to %s: %w", c.Server, err)
	}
	c.Version = info.GitVersion
	return c, nil
}

func (c *Client) url(path string) *url.URL {
	u := c.rest.Get().AbsPath(path).URL()
	u.RawQuery = ""
	return u
}

// get retries when the API server asks for that.
func (c *Client) get(ctx context.Context, path string, query url.Values) ([]byte, error) {
	request := c.rest.Get().AbsPath(path).SetHeader("Accept", "application/json")
	for key := range query {
		request.Param(key, query.Get(key))
	}
	result := request.Do(ctx)
	body, _ := result.Raw() // its error is the same, without the server's explanation
	if failure, ok := errors.AsType[*url.Error](result.Error()); ok {
		return nil, failure.Err
	}
	return body, result.Error()
}

func (c *Client) getJSON(ctx context.Context, path string, into any) error {
	body, err := c.get(ctx, path, nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// status returns the HTTP status behind an error, or 0.
func status(err error) int {
	if failure, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(failure.Status().Code)
	}
	return 0
}
